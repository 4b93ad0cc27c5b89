//! The topic that an outbox's event names.
//!
//! A name that Kafka does not allow is not made to fit, as a table's is: no consumer would read it.

use std::rc::Rc;

use wildmatch::WildMatch;

use crate::encode::node::{Node, Source};
use crate::encode::options::renamed;
use crate::encode::schema::{Schema, Type};
use crate::encode::slot::{BadValue, Syntax, Written};
use crate::encode::template::Template;
use crate::shape::{Outbox, Piece, TopicPattern, is_pattern};

/// None if the topic is fixed. `values` are those of the pattern's columns.
pub fn chosen<'a>(
    outbox: &Outbox,
    pattern: &str,
    mut values: impl Iterator<Item = &'a Node>,
) -> Option<Node> {
    is_pattern(pattern).then_some(())?;
    let step = |piece| match piece {
        Piece::Text(text) => Some((Template::new(&Node::text(&text), Syntax::Text), text)),
        Piece::Column(name) => Some((Template::new(values.next()?, Syntax::Text), name)),
    };
    let steps: Vec<_> = TopicPattern::new(pattern).0.into_iter().filter_map(step).collect();
    let source = Source::Computed(Rc::new(move |facts, slot| {
        for (template, name) in &steps {
            if !template.write(facts, slot.out)? {
                return Err(BadValue {
                    column: name.clone(),
                    flaw: "is null, so it names no topic",
                });
            }
        }
        Ok(Written::Value)
    }));
    let name = Node { schema: Schema::new(Type::Text).into(), source };
    if outbox.route.is_none() && outbox.allowed_topics.is_empty() {
        return Some(name);
    }
    let route = outbox.route.as_ref().and_then(|route| route.rewrite().ok());
    let allowed: Vec<_> = outbox.allowed_topics.iter().map(|glob| WildMatch::new(glob)).collect();
    let column = format!("in {pattern}");
    Some(renamed(name, move |name| {
        let name = route.as_ref().and_then(|route| route.apply(name)).unwrap_or(name.into());
        if allowed.is_empty() || allowed.iter().any(|glob| glob.matches(&name)) {
            return Ok(name);
        }
        Err(BadValue { column: column.clone(), flaw: "names a topic outside allowed_topics" })
    }))
}
