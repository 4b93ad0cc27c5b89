//! Holds a round's rows back until it is known whether any follow them.

use std::collections::VecDeque;

use super::round::{Round, Yield};

/// What some rows are the last of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Nothing,
    Table,
    Round,
}

/// Gives out what its round yields, in the same order.
pub struct Lookahead {
    pub round: Round,
    /// The round's last assignment. Without one, nothing is held back and no ending is told.
    last: Option<usize>,
    waiting: VecDeque<Yield>,
}

impl Lookahead {
    pub fn new(round: Round, last: Option<usize>) -> Self {
        Self { round, last, waiting: VecDeque::new() }
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> (Yield, Ending) {
        loop {
            if let Some(ending) = self.ending()
                && let Some(next) = self.waiting.pop_front()
            {
                return (next, ending);
            }
            self.waiting.push_back(self.round.next().await);
        }
    }

    /// Of the first that waits, once that can be told.
    fn ending(&self) -> Option<Ending> {
        let has_rows = |next: &Yield| matches!(next, Yield::Rows(_, rows) if !rows.is_empty());
        let mut ending = Ending::Nothing;
        if self.last.is_none() || !has_rows(self.waiting.front()?) {
            return Some(ending);
        }
        for later in self.waiting.iter().skip(1) {
            match later {
                Yield::Finished(index) if Some(*index) == self.last => return Some(Ending::Round),
                Yield::Finished(_) => ending = Ending::Table,
                Yield::Failed(..) | Yield::Over => return Some(ending),
                rows if has_rows(rows) => return Some(ending),
                _ => {}
            }
        }
        None
    }
}
