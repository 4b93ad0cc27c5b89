//! Debezium's regular expressions, as globs that match exactly the same names.
//!
//! Letter case never counts here, as it does not in Debezium's filters.

use std::collections::BTreeSet;

use regex_lite::{Captures, Regex};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, Dot, Hir, HirKind, Look};

/// How many globs one expression may become.
const MOST: usize = 500;
/// What stands for `^` and `$` until they are seen to be at the ends.
const ANCHORS: [char; 2] = ['\u{2}', '\u{3}'];

pub fn is_literal(glob: &str) -> bool {
    !glob.contains(['*', '?'])
}

/// The expressions of a list. A comma inside one is written `\,`.
pub fn expressions(list: &str) -> Vec<String> {
    let mut escaped = false;
    let all = list.split(|c| {
        let separates = c == ',' && !escaped;
        escaped = c == '\\' && !escaped;
        separates
    });
    all.map(|one| one.trim().replace("\\,", ",")).filter(|one| !one.is_empty()).collect()
}

/// The globs that together match what `regex` matches as a whole, if there are such.
pub fn globs(regex: &str) -> Option<Vec<String>> {
    let quoted = Regex::new(r"\\Q(.*?)\\E").expect("it is valid");
    let regex = regex.trim_start_matches("(?i)");
    let regex = quoted.replace_all(regex, |found: &Captures| regex_syntax::escape(&found[1]));
    if Regex::new(r"\(\?[^:<]").expect("it is valid").is_match(&regex) {
        return None;
    }
    let tree = ParserBuilder::new().unicode(false).utf8(false).build().parse(&regex).ok()?;
    let unanchored = |glob: String| {
        let glob = glob.trim_start_matches(ANCHORS[0]).trim_end_matches(ANCHORS[1]);
        (!glob.contains(ANCHORS)).then(|| joined(glob, ""))
    };
    expand(&tree)?.into_iter().map(unanchored).collect()
}

fn expand(tree: &Hir) -> Option<Vec<String>> {
    let is_dot = |tree: &Hir| *tree == Hir::dot(Dot::AnyByteExceptLF);
    // walfeed's patterns give these a meaning, and have no escape.
    let text = |bytes: &[u8]| {
        str::from_utf8(bytes).ok().filter(|text| !text.contains(['*', '?', '"'])).map(String::from)
    };
    let all = match tree.kind() {
        _ if is_dot(tree) => vec!["?".into()],
        HirKind::Empty => vec![String::new()],
        HirKind::Literal(literal) => vec![text(&literal.0)?],
        HirKind::Look(Look::Start) => vec![ANCHORS[0].into()],
        HirKind::Look(Look::End) => vec![ANCHORS[1].into()],
        HirKind::Look(_) => return None,
        HirKind::Class(class) => {
            let class = match class {
                Class::Bytes(class) => class.clone(),
                Class::Unicode(class) => class.to_byte_class()?,
            };
            let bytes = class.iter().flat_map(|range| range.start()..=range.end());
            bytes.map(|byte| text(&[byte])).collect::<Option<_>>()?
        }
        HirKind::Capture(group) => expand(&group.sub)?,
        HirKind::Alternation(all) => all.iter().map(expand).collect::<Option<Vec<_>>>()?.concat(),
        HirKind::Concat(parts) => product(parts.iter())?,
        HirKind::Repetition(repeated) => {
            let times = |count: u32| product(std::iter::repeat_n(&*repeated.sub, count as usize));
            match repeated.max {
                None if is_dot(&repeated.sub) && repeated.min < 64 => {
                    vec!["?".repeat(repeated.min as usize) + "*"]
                }
                Some(max @ ..64) => {
                    (repeated.min..=max).map(times).collect::<Option<Vec<_>>>()?.concat()
                }
                _ => return None,
            }
        }
    };
    Some(all).filter(|all: &Vec<String>| all.len() <= MOST)
}

fn product<'a>(mut parts: impl Iterator<Item = &'a Hir>) -> Option<Vec<String>> {
    parts.try_fold(vec![String::new()], |heads, part| {
        let tails = expand(part).filter(|tails| heads.len() * tails.len() <= MOST)?;
        Some(heads.iter().flat_map(|head| tails.iter().map(|tail| joined(head, tail))).collect())
    })
}

fn joined(head: &str, tail: &str) -> String {
    format!("{head}{tail}").replace("**", "*")
}

/// Each way in which `glob` matches `count` names that are joined by dots. Only the last may hold a dot.
pub fn split(glob: &str, count: usize) -> Vec<Vec<String>> {
    // A name is never empty.
    let name = |glob: &str| {
        if matches!(glob, "?*" | "*?" | "*?*") { "*".to_owned() } else { glob.to_owned() }
    };
    if count == 1 {
        return (!glob.is_empty()).then(|| vec![name(glob)]).into_iter().collect();
    }
    let reach = glob.find('.').map_or(glob.len(), |dot| dot + 1);
    let mut ways = Vec::new();
    for (at, dot) in glob[..reach].match_indices(['.', '?', '*']) {
        let (end, start) = if dot == "*" { (at + 1, at) } else { (at, at + 1) };
        for rest in split(&glob[start..], count - 1).into_iter().filter(|_| end > 0) {
            ways.push([vec![name(&glob[..end])], rest].concat());
        }
    }
    ways
}

/// The globs that together match what both match. Letters are spelled as in `b`.
pub fn intersect(a: &str, b: &str) -> BTreeSet<String> {
    let (mut after_a, mut after_b) = (a.chars(), b.chars());
    let (first_a, first_b) = (after_a.next(), after_b.next());
    let (rest_a, rest_b) = (after_a.as_str(), after_b.as_str());
    let behind = |first: char, tails: BTreeSet<String>| -> BTreeSet<_> {
        tails.iter().map(|tail| joined(&first.to_string(), tail)).collect()
    };
    match (first_a, first_b) {
        (None, None) => BTreeSet::from([String::new()]),
        (Some('*'), Some('*')) => behind('*', &intersect(rest_a, b) | &intersect(a, rest_b)),
        (Some('*'), Some(c)) => &intersect(rest_a, b) | &behind(c, intersect(a, rest_b)),
        (Some(c), Some('*')) => &intersect(a, rest_b) | &behind(c, intersect(rest_a, b)),
        (Some('*'), None) => intersect(rest_a, b),
        (None, Some('*')) => intersect(a, rest_b),
        (Some(c), Some('?')) => behind(c, intersect(rest_a, rest_b)),
        (Some(c), Some(d)) if c == '?' || c.eq_ignore_ascii_case(&d) => {
            behind(d, intersect(rest_a, rest_b))
        }
        _ => BTreeSet::new(),
    }
}

pub fn overlap(a: &str, b: &str) -> bool {
    !intersect(a, b).is_empty()
}

/// Whether `wide` is sure to match all that `narrow` does.
pub fn covers(wide: &str, narrow: &str) -> bool {
    intersect(wide, narrow).contains(narrow)
}

/// The same names, without the globs that add none.
pub fn pruned(globs: impl IntoIterator<Item = String>) -> Vec<String> {
    let (mut kept, mut seen) = (Vec::<String>::new(), BTreeSet::new());
    for glob in globs.into_iter().filter(|glob| seen.insert(glob.to_ascii_lowercase())) {
        if !kept.iter().any(|wide| !is_literal(wide) && covers(wide, &glob)) {
            kept.retain(|narrow| is_literal(&glob) || !covers(&glob, narrow));
            kept.push(glob);
        }
    }
    kept
}

/// Joins each pair like `a` and `a?*` into `a*`, since a column rule that matches nothing is refused.
pub fn merged(mut globs: Vec<String>) -> Vec<String> {
    let wider = |glob: &String| {
        let mut places = glob.match_indices("?*").chain(glob.match_indices("*?"));
        places.find_map(|(at, _)| {
            let with = |middle| format!("{}{middle}{}", &glob[..at], &glob[at + 2..]);
            globs.iter().any(|other| covers(other, &with(""))).then(|| with("*"))
        })
    };
    match globs.iter().enumerate().find_map(|(at, glob)| Some((at, wider(glob)?))) {
        Some((at, wider)) => globs[at] = wider,
        None => return globs,
    }
    merged(pruned(globs))
}

/// What `glob` matches of `schema.table`, in the form that walfeed's patterns have.
pub fn tables(glob: &str) -> Vec<String> {
    pruned(split(glob, 2).iter().map(|names| names.join(".")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use wildmatch::WildMatch;

    use super::*;
    use crate::change::TableName;
    use crate::shape::{Case, Patterns};

    fn selected(regex: &str) -> Option<Vec<String>> {
        Some(pruned(globs(regex)?.iter().flat_map(|glob| tables(glob))))
    }

    #[test]
    fn the_usual_expressions_become_the_fewest_globs() {
        for (regex, expected) in [
            ("public.orders", "public.orders"),
            (r"^public\.(orders|items?)$", "public.orders public.item public.items"),
            (r"\Qpublic.orders\E", "public.orders"),
            ("public[.]t[12]", "public.t1 public.t2"),
            (r"public\..+", "public.*"),
            ("public.*", "public*.*"),
            (r".*\.outbox", "*.outbox"),
            ("public.order.*", "public.order* public?order*.*"),
            ("orders", ""),
        ] {
            assert_eq!(selected(regex).unwrap().join(" "), expected, "{regex}");
        }
        for regex in
            [r"a\.b_\d+", "a.(?!b).*", "a.[^b]", "(?-i)a.b", "a.b.*+c", "a.^b", r"a.b\*", "a.(b"]
        {
            assert_eq!(selected(regex), None, "{regex}");
        }
    }

    proptest! {
        #[test]
        fn patterns_select_what_the_expression_matches(
            regex in r"(a|B|\.|\\\.|\.\*|\.\+|b\?|\[ab\]|\(a\|b\.\)){1,5}",
            names in prop::collection::vec(("[abA]{1,3}", "[abB]{1,3}"), 60),
        ) {
            let oracle = Regex::new(&format!("(?i)^(?:{regex})$")).unwrap();
            let patterns = Patterns::with_case(&selected(&regex).unwrap(), Case::Ignored);
            for (schema, name) in names {
                let table = TableName { schema, name };
                prop_assert_eq!(patterns.matches(&table), oracle.is_match(&table.dotted()), "{}", table);
            }
        }

        #[test]
        fn an_intersection_matches_what_both_match(
            (a, b) in ("[ab*?]{0,4}", "[ab*?]{0,4}"),
            names in prop::collection::vec("[ab]{0,5}", 30),
        ) {
            let both = intersect(&a, &b);
            for name in names {
                let matches = |glob: &String| WildMatch::new(glob).matches(&name);
                prop_assert_eq!(both.iter().any(matches), matches(&a) && matches(&b), "{}", name);
            }
        }
    }
}
