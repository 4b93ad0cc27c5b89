//! A node, compiled for one syntax. All that never changes is written beforehand.

use std::rc::Rc;

use super::facts::Facts;
use super::node::{CellSource, Compute, Condition, Field, Node, Source};
use super::schema::{Schema, Type};
use super::slot::{BadValue, Slot, Syntax, Written};
use super::{avro, json};

pub struct Template {
    pub(super) syntax: Syntax,
    pub(super) schema: Rc<Schema>,
    /// What stands before and after the value.
    frame: [Box<[u8]>; 2],
    fill: Fill,
}

enum Fill {
    Constant(Box<[u8]>, Written),
    Computed(Compute),
    Cell(CellSource),
    Record(Box<[Step]>),
    Either(Condition, Box<[Fill; 2]>),
}

enum Step {
    /// A run of fields that are constant.
    Bytes(Vec<u8>),
    Field {
        name: Rc<str>,
        label: Box<[u8]>,
        schema: Rc<Schema>,
        fill: Fill,
    },
}

impl Template {
    pub(super) fn new(node: &Node, syntax: Syntax) -> Self {
        let mut frame = [Vec::new(), Vec::new()];
        if syntax == Syntax::ConnectWithSchema {
            frame = [br#"{"schema":"#.into(), b"}".into()];
            json::write_schema(&node.schema, None, &mut frame[0]);
            frame[0].extend_from_slice(br#","payload":"#);
        }
        if syntax == Syntax::Avro {
            frame[0] = avro::BLANK_HEAD.into();
        }
        let fill = Fill::new(&node.source, &node.schema, syntax);
        Self { syntax, schema: node.schema.clone(), frame: frame.map(Vec::into), fill }
    }

    /// Appends to `out`, unless the result is no [`Written::Value`].
    pub(super) fn fill(&self, facts: &Facts<'_>, out: &mut Vec<u8>) -> Result<Written, BadValue> {
        let start = out.len();
        out.extend_from_slice(&self.frame[0]);
        let written =
            self.fill.write(facts, Slot { out, syntax: self.syntax, schema: &self.schema });
        match written {
            Ok(Written::Value) if self.is_bare_avro_bytes() => {
                avro::unwrap_bytes(start + self.frame[0].len(), out)
            }
            Ok(Written::Value) => out.extend_from_slice(&self.frame[1]),
            _ => out.truncate(start),
        }
        written
    }

    #[inline]
    fn is_bare_avro_bytes(&self) -> bool {
        self.syntax == Syntax::Avro && self.schema.kind == Type::Bytes && !self.schema.is_union()
    }

    /// Appends to `out`, and says whether there was anything but null to write.
    pub fn write(&self, facts: &Facts<'_>, out: &mut Vec<u8>) -> Result<bool, BadValue> {
        self.fill(facts, out).map(|written| written == Written::Value)
    }
}

impl Fill {
    fn new(source: &Source, schema: &Schema, syntax: Syntax) -> Self {
        match source {
            Source::Constant(datum) => {
                let mut out = Vec::new();
                let written = Slot { out: &mut out, syntax, schema }.datum(datum);
                Fill::Constant(out.into(), written)
            }
            Source::Computed(compute) => Fill::Computed(compute.clone()),
            Source::Cell(cell) => Fill::Cell(cell.clone()),
            Source::Record(fields) => Fill::Record(steps(fields, syntax)),
            Source::Either(condition, both) => {
                let both = both.each_ref().map(|source| Fill::new(source, schema, syntax));
                Fill::Either(condition.clone(), Box::new(both))
            }
        }
    }

    #[inline]
    fn write(&self, facts: &Facts<'_>, slot: Slot<'_>) -> Result<Written, BadValue> {
        match self {
            Fill::Cell(CellSource { side, index, column, convert }) => {
                convert(facts.cell(*side, *index), slot)
                    .map_err(|flaw| BadValue { column: column.to_string(), flaw })
            }
            Fill::Computed(compute) => compute(facts, slot),
            Fill::Constant(bytes, written) => {
                slot.out.extend_from_slice(bytes);
                Ok(*written)
            }
            Fill::Record(steps) => write_record(steps, facts, slot),
            Fill::Either(condition, both) => write_either(condition, both, facts, slot),
        }
    }
}

fn steps(fields: &[Field], syntax: Syntax) -> Box<[Step]> {
    let mut steps = Vec::with_capacity(fields.len());
    for (name, Node { schema, source }) in fields {
        let mut label = Vec::new();
        syntax.write_label(name, &mut label);
        match (Fill::new(source, schema, syntax), steps.last_mut()) {
            (Fill::Constant(_, written), _) if !syntax.keeps(written) => {}
            (Fill::Constant(bytes, _), Some(Step::Bytes(run))) => {
                run.extend([label, bytes.into()].concat())
            }
            (Fill::Constant(bytes, _), _) => {
                steps.push(Step::Bytes([label, bytes.into()].concat()))
            }
            (fill, _) => steps.push(Step::Field {
                name: name.clone(),
                label: label.into(),
                schema: schema.clone(),
                fill,
            }),
        }
    }
    steps.into()
}

fn write_record(
    steps: &[Step],
    facts: &Facts<'_>,
    mut slot: Slot<'_>,
) -> Result<Written, BadValue> {
    let (start, syntax) = (slot.open_record(), slot.syntax);
    let out = &mut *slot.out;
    for step in steps {
        match step {
            Step::Bytes(bytes) => out.extend_from_slice(bytes),
            Step::Field { name, label, schema, fill } => {
                let mark = out.len();
                out.extend_from_slice(label);
                match fill.write(facts, Slot { out, syntax, schema })? {
                    Written::Value => {}
                    _ if syntax == Syntax::Avro && out.len() == mark => {
                        let flaw = "is null or missing, which its Avro schema does not allow";
                        return Err(BadValue { column: name.to_string(), flaw });
                    }
                    written if !syntax.keeps(written) => out.truncate(mark),
                    _ => {}
                }
            }
        }
    }
    Ok(slot.close_record(start))
}

fn write_either(
    condition: &Condition,
    [yes, no]: &[Fill; 2],
    facts: &Facts<'_>,
    slot: Slot<'_>,
) -> Result<Written, BadValue> {
    if condition(facts) { yes } else { no }.write(facts, slot)
}
