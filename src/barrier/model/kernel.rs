//! The kernel's range locks, simulated, and the bugs that can be planted between it and a party.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::io;
use std::ops::Range;

use crate::barrier::board::Boards;
use crate::barrier::flag::{Scope, Table, Tag};

/// Locks as (checkout, start, end, process).
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Kernel(BTreeSet<(usize, u64, u64, usize)>);

impl Kernel {
    pub(super) fn release(&mut self, process: usize) {
        self.0.retain(|lock| lock.3 != process);
    }

    fn unlock(&mut self, checkout: usize, process: usize, range: &Range<u64>) {
        for lock @ (_, start, end, _) in self.0.clone() {
            if (lock.0, lock.3) == (checkout, process) && start < range.end && range.start < end {
                self.0.remove(&lock);
                let rests = [(start, range.start), (range.end, end)]
                    .into_iter()
                    .filter(|(start, end)| start < end);
                self.0.extend(rests.map(|(start, end)| (checkout, start, end, process)));
            }
        }
    }

    fn find(&self, checkout: usize, process: usize, span: &Range<u64>) -> Answer {
        let touches = |lock: &&(usize, u64, u64, usize)| {
            lock.0 == checkout && lock.3 != process && lock.1 < span.end && span.start < lock.2
        };
        self.0.iter().find(touches).filter(|_| !span.is_empty()).map(|lock| lock.1..lock.2)
    }
}

pub(super) type Answer = Option<Range<u64>>;

/// Each removes one guard from the protocol.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Bug {
    /// A party trusts its look at the line, and does not look again after raising its flags.
    NoSecondLook,
    /// A member relies on its owner's flags.
    MemberHoldsNothing,
    /// A member does not confirm that its owner is still live.
    OwnerNotConfirmed,
    /// A descendant reads the offer first and lists itself afterwards.
    CheckThenJoin,
    /// An owner looks for members but leaves its offer open.
    NeverCloses,
    /// A member queues behind those who wait for its owner.
    MemberQueuesOutside,
}

/// One run of a protocol function by one process.
pub(super) struct Call {
    kernel: RefCell<Kernel>,
    process: usize,
    checkouts: Vec<usize>,
    answers: RefCell<Vec<Answer>>,
    replayed: usize,
    made: Cell<usize>,
    atomic: bool,
    bug: Option<Bug>,
    postponed: RefCell<Option<(usize, Range<u64>)>>,
}

impl Call {
    pub(super) fn new(
        kernel: Kernel,
        process: usize,
        checkouts: Vec<usize>,
        answers: Vec<Answer>,
        atomic: bool,
        bug: Option<Bug>,
    ) -> Self {
        let (replayed, answers) = (answers.len(), RefCell::new(answers));
        Self {
            kernel: RefCell::new(kernel),
            process,
            checkouts,
            answers,
            replayed,
            made: Cell::new(0),
            atomic,
            bug,
            postponed: RefCell::default(),
        }
    }

    pub(super) fn finish(self) -> (Kernel, Vec<Answer>) {
        (self.kernel.into_inner(), self.answers.into_inner())
    }

    fn system_call(&self, perform: impl FnOnce(&mut Kernel) -> Answer) -> io::Result<Answer> {
        let position = self.made.replace(self.made.get() + 1);
        if position > self.replayed && !self.atomic {
            return Err(io::ErrorKind::Interrupted.into());
        }
        if position >= self.replayed {
            self.answers.borrow_mut().push(perform(&mut self.kernel.borrow_mut()));
        }
        Ok(self.answers.borrow()[position].clone())
    }

    fn lock(&self, board: usize, range: Range<u64>) -> io::Result<()> {
        let lock = (self.checkouts[board], range.start, range.end, self.process);
        self.system_call(|kernel| kernel.0.replace(lock).and(None)).map(drop)
    }

    fn is_a_member(&self) -> bool {
        self.kernel.borrow().0.iter().any(|lock| lock.3 == self.process && is_membership(lock.1))
    }
}

fn table(offset: u64) -> u64 {
    offset >> 60
}

const OFFERS: u64 = 3;

fn is_membership(offset: u64) -> bool {
    table(offset) == Table::Listed as u64 && !Table::Listed.whole(Scope::ROOT).contains(&offset)
}

impl Boards for Call {
    fn raise(&self, board: usize, range: Range<u64>) -> io::Result<()> {
        match self.bug {
            Some(Bug::MemberHoldsNothing)
                if self.is_a_member() && Table::Held.whole(Scope::ROOT).contains(&range.start) =>
            {
                Ok(())
            }
            Some(Bug::CheckThenJoin) if is_membership(range.start) => {
                self.postponed.replace(Some((board, range)));
                Ok(())
            }
            _ => self.lock(board, range),
        }
    }

    fn lower(&self, board: usize, range: Range<u64>) -> io::Result<()> {
        if self.bug == Some(Bug::NeverCloses) && table(range.start) == OFFERS {
            return Ok(());
        }
        self.system_call(|kernel| {
            kernel.unlock(self.checkouts[board], self.process, &range);
            None
        })
        .map(drop)
    }

    fn find(&self, board: usize, span: Range<u64>) -> io::Result<Answer> {
        let entering = !self.atomic && self.made.get() > 1;
        match self.bug {
            Some(Bug::NoSecondLook) if !self.atomic && table(span.start) == Table::Held as u64 => {
                return Ok(None);
            }
            Some(Bug::OwnerNotConfirmed) if entering && table(span.start) == OFFERS => {
                return Ok(Some(span));
            }
            Some(Bug::MemberQueuesOutside) if self.atomic && is_membership(span.start) => {
                // Every waiter passes for a sibling.
                let shift = span.start
                    & Table::Listed.whole(Scope::ROOT).start.wrapping_sub(1)
                    & !((1 << 44) - 1);
                let waiter = self.kernel.borrow().find(
                    self.checkouts[board],
                    self.process,
                    &(span.start - shift..span.end - shift),
                );
                return Ok(waiter.map(|found| found.start + shift..found.end + shift));
            }
            _ => {}
        }
        let answer =
            self.system_call(|kernel| kernel.find(self.checkouts[board], self.process, &span))?;
        self.postponed.take().map_or(Ok(()), |(board, range)| self.lock(board, range))?;
        Ok(answer)
    }

    fn wake_watchers(&self, _: usize, _: Tag) {}
}
