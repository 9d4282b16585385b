//! Model-checks leases and fencing tokens: the transactions of [`lease`],
//! [`claims`](crate::state::claims) and [`permit`](crate::state::permit) themselves, not a copy.
//!
//! Their decisions are partly SQL, so each runs on a real database (see [`server`]). `stateright`
//! explores every order of the transactions and of the clock's ticks. Nobody is obliged to move, so
//! a holder can be paused for any time at any point: before an answer reaches it, in the middle of a
//! renewal, or between the check of a write and the write. An answer can be lost, and a writer can die.
//!
//! The present is always [`NOW`], and a tick moves every recorded time back. So time has no end.

mod scenarios;
pub(super) mod server;

use std::time::Duration;

use stateright::{Model, Property};

use self::server::{Call, Server, Snapshot};
use super::lease;

/// In milliseconds, as all times here.
const LEASE: u64 = 6000;
const TICK: u64 = LEASE / 2;
/// Times stop at zero. Whatever was counted from there has ended.
const NOW: u64 = LEASE;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Want {
    Lock,
    SharedLock,
    Claim,
}

/// All want the same name or the same file.
#[derive(Clone, Copy, Debug)]
struct Role {
    want: Want,
    renews: bool,
    /// Whether it writes the file with its first token, at any time after it has got that.
    writes: bool,
}

/// Each removes one guard.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Bug {
    /// A holder counts its lease from the answer, not from its question.
    CountsFromTheAnswer,
    /// A renewal reports success though the entry is gone.
    RenewalAlwaysSucceeds,
    /// A claim passes over the expired ones, and does not delete them.
    ExpiredClaimsStay,
    /// A write is checked against the store as it was at the grant.
    ChecksAnOldSnapshot,
    /// The file's lock is not held from the check to the write.
    WritesUnlocked,
    /// A file does not remember its highest token.
    NoHighestToken,
    /// A token is drawn and not counted.
    CounterStands,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Phase {
    #[default]
    Asking,
    /// The store has said whether it holds, and it has not heard yet.
    Answered {
        asked_at: u64,
        is_held: bool,
    },
    Holding,
    /// Its renewal has read the clock and has not changed the row yet.
    Renewing {
        asked_at: u64,
    },
    Left,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Write {
    #[default]
    Due,
    /// It holds the file's lock.
    Admitted,
    Over,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Holder {
    phase: Phase,
    /// Zero before the first grant.
    token: u64,
    /// When its command is killed.
    kill_at: u64,
    write: Write,
    /// Whether it has left, or a rival has had a grant since its own. Only the checker knows.
    is_superseded: bool,
    old_snapshot: Option<Snapshot>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct World {
    store: Snapshot,
    holders: Vec<Holder>,
    highest_granted: u64,
    /// The token of the file's last write.
    written: u64,
    clock_has_jumped: bool,
    a_token_did_not_grow: bool,
    a_stale_write_passed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    Tick,
    /// The store's clock alone, by one tick.
    ClockJumps {
        forward: bool,
    },
    Of(usize, Move),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Move {
    Ask,
    AskAndLoseTheAnswer,
    Hear,
    BeginRenewal,
    Renew,
    Leave,
    CheckWrite,
    Write,
    DieWriting,
}

struct Leases {
    roles: Vec<Role>,
    clock_may_jump: bool,
    /// Bounds how often the holders come back after losing their place.
    most_numbers: u64,
    bug: Option<Bug>,
    server: Server,
}

impl Leases {
    fn are_rivals(&self, one: usize, other: usize) -> bool {
        use Want::{Claim, Lock, SharedLock};
        let wants = (self.roles[one].want, self.roles[other].want);
        one != other
            && matches!(wants, (Lock, Lock | SharedLock) | (SharedLock, Lock) | (Claim, Claim))
    }

    fn no_rivals_among(&self, holds: impl Fn(usize) -> bool) -> bool {
        let holders: Vec<usize> = (0..self.roles.len()).filter(|&index| holds(index)).collect();
        holders.iter().all(|&one| holders.iter().all(|&other| !self.are_rivals(one, other)))
    }

    fn moves(&self, world: &World, index: usize) -> Vec<Move> {
        let (role, holder) = (self.roles[index], &world.holders[index]);
        let mut moves = match (holder.phase, role.want) {
            (Phase::Asking, _) => vec![Move::Ask],
            (Phase::Answered { .. }, _) => vec![Move::Hear],
            (Phase::Renewing { .. }, _) => vec![Move::Renew],
            (Phase::Holding, _) if !role.renews => vec![Move::Leave],
            (Phase::Holding, Want::Claim) => vec![Move::Leave, Move::Ask],
            (Phase::Holding, _) => vec![Move::Leave, Move::BeginRenewal],
            (Phase::Left, _) => Vec::new(),
        };
        if holder.phase == Phase::Asking && role.renews {
            moves.push(Move::AskAndLoseTheAnswer);
        }
        let is_file_free = self.bug == Some(Bug::WritesUnlocked)
            || world.holders.iter().all(|holder| holder.write != Write::Admitted);
        match holder.write {
            Write::Due if role.writes && holder.token != 0 && is_file_free => {
                moves.push(Move::CheckWrite)
            }
            Write::Admitted => moves.extend([Move::Write, Move::DieWriting]),
            Write::Due | Write::Over => {}
        }
        moves
    }

    /// Drives a holder as `lease::QueuePosition`, its renewer and a writer do.
    fn make(&self, world: &mut World, index: usize, step: Move) {
        let mut holder = world.holders[index].clone();
        match (step, holder.phase) {
            (Move::Ask | Move::AskAndLoseTheAnswer, _) => {
                return self.ask(world, index, step == Move::Ask);
            }
            (Move::Hear, Phase::Answered { asked_at, is_held }) => {
                let from = if self.bug == Some(Bug::CountsFromTheAnswer) { NOW } else { asked_at };
                let [from, term] = [from, LEASE].map(Duration::from_millis);
                let kill_at = lease::stop_at(from, term, is_held) + lease::grace(term);
                (holder.phase, holder.kill_at) = (Phase::Holding, kill_at.as_millis() as u64);
            }
            (Move::BeginRenewal, _) => holder.phase = Phase::Renewing { asked_at: NOW },
            (Move::Renew, Phase::Renewing { asked_at }) => {
                let renewed = self.server.call(&mut world.store, index, Call::Renew { asked_at });
                holder.phase = Phase::Answered { asked_at, is_held: renewed.is_some() };
            }
            (Move::Leave, _) => {
                self.server.call(&mut world.store, index, Call::Leave);
                (holder.phase, holder.kill_at, holder.is_superseded) = (Phase::Left, 0, true);
            }
            (Move::CheckWrite, _) => {
                let store = holder.old_snapshot.as_mut().unwrap_or(&mut world.store);
                let admitted = self.server.call(store, index, Call::Admit { token: holder.token });
                world.a_stale_write_passed |= admitted.is_some() && holder.is_superseded;
                holder.write = admitted.map_or(Write::Over, |_| Write::Admitted);
            }
            (Move::Write, _) => {
                world.a_stale_write_passed |= holder.token < world.written;
                (world.written, holder.write) = (holder.token, Write::Over);
            }
            (Move::DieWriting, _) => holder.write = Write::Over,
            (Move::Hear | Move::Renew, _) => unreachable!(),
        }
        world.holders[index] = holder;
    }

    fn ask(&self, world: &mut World, index: usize, is_heard: bool) {
        let held_before = self.server.token_of(world.store, index);
        let Some(token) = self.server.call(&mut world.store, index, Call::Ask) else { return };
        if held_before != Some(token) {
            world.a_token_did_not_grow |= token <= world.highest_granted;
            world.highest_granted = token;
            for (other, rival) in world.holders.iter_mut().enumerate() {
                rival.is_superseded |= rival.token != 0 && self.are_rivals(index, other);
            }
        }
        let holder = &mut world.holders[index];
        if is_heard && holder.token == 0 {
            holder.token = token;
            holder.old_snapshot =
                (self.bug == Some(Bug::ChecksAnOldSnapshot)).then_some(world.store);
            holder.phase = match self.roles[index].want {
                Want::Claim => Phase::Holding,
                Want::Lock | Want::SharedLock => Phase::Answered { asked_at: NOW, is_held: true },
            };
        }
    }
}

const ONE_LISTED: &str = "the store never has two live rivals, whatever its clock does";
const ONE_RUNNING: &str = "rivals' commands never run at once, while the clock is true";
const NO_STALE_WRITE: &str = "no write passes after a rival's grant, or lands after a newer one";
const TOKENS_GROW: &str = "each grant's token is above all before it";

impl Model for Leases {
    type State = World;
    type Action = Action;

    fn init_states(&self) -> Vec<World> {
        vec![World { holders: vec![Holder::default(); self.roles.len()], ..World::default() }]
    }

    fn actions(&self, world: &World, actions: &mut Vec<Action>) {
        actions.push(Action::Tick);
        if self.clock_may_jump && !world.clock_has_jumped {
            actions.extend([true, false].map(|forward| Action::ClockJumps { forward }));
        }
        for index in 0..self.roles.len() {
            actions
                .extend(self.moves(world, index).into_iter().map(|step| Action::Of(index, step)));
        }
    }

    fn next_state(&self, world: &World, action: Action) -> Option<World> {
        let mut next = world.clone();
        match action {
            Action::Tick => {
                self.server.call(&mut next.store, 0, Call::MoveClock { forward: true });
                for holder in &mut next.holders {
                    holder.kill_at = Some(holder.kill_at.saturating_sub(TICK))
                        .filter(|&at| at > NOW)
                        .unwrap_or(0);
                    if let Phase::Answered { asked_at, .. } | Phase::Renewing { asked_at } =
                        &mut holder.phase
                    {
                        *asked_at = asked_at.saturating_sub(TICK);
                    }
                }
            }
            Action::ClockJumps { forward } => {
                self.server.call(&mut next.store, 0, Call::MoveClock { forward });
                next.clock_has_jumped = true;
            }
            Action::Of(index, step) => self.make(&mut next, index, step),
        }
        (next != *world).then_some(next)
    }

    fn within_boundary(&self, world: &World) -> bool {
        self.server.numbers_drawn(world.store) <= self.most_numbers
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(ONE_LISTED, |model: &Self, world: &World| {
                model.no_rivals_among(|index| model.server.token_of(world.store, index).is_some())
            }),
            Property::always(ONE_RUNNING, |model: &Self, world: &World| {
                world.clock_has_jumped
                    || model.no_rivals_among(|index| world.holders[index].kill_at > NOW)
            }),
            Property::always(NO_STALE_WRITE, |_, world: &World| !world.a_stale_write_passed),
            Property::always(TOKENS_GROW, |_, world: &World| !world.a_token_did_not_grow),
            Property::sometimes(
                "all get a grant, and none has had to leave",
                |_, world: &World| {
                    world.holders.iter().all(|holder| holder.phase == Phase::Holding)
                },
            ),
            Property::sometimes(
                "the last role gets its write through",
                |model: &Self, world: &World| {
                    let (role, last) = (model.roles.last().unwrap(), world.holders.last().unwrap());
                    !role.writes || (last.token != 0 && world.written == last.token)
                },
            ),
        ]
    }
}
