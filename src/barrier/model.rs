//! Model-checks [`protocol`](super::protocol) and [`queue`](super::queue) themselves, not a copy.
//!
//! Each party calls the production functions against a simulated kernel. To take one step, a
//! function is run again with the answers that it has had so far, performs one more system call, and
//! is then cut short. So `stateright` explores every order of the parties' system calls, with a
//! death possible between any two. Looking at the line and joining it are single steps here:
//! exclusion does not depend on them. There are no deadlines, so a wait that only a deadline would
//! end counts as stuck.

mod kernel;
mod scenarios;

use std::io;

use stateright::{Model, Property};

use self::kernel::{Bug, Call, Kernel};
use super::board::Boards;
use super::flag::{Level, SectionId};
use super::party::Party;
use super::protocol::Verdict;
use super::queue;

#[derive(Clone, Debug)]
struct Role {
    /// Checkouts, outermost first, and the level wanted on each.
    wants: Vec<(usize, Level)>,
    /// The party whose command starts this one, at any time after it has entered.
    parent: Option<usize>,
    /// Whether the parent's command waits for this one.
    awaited: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Phase {
    Unborn,
    Joining,
    Looking,
    Entering,
    Working,
    Closing,
    Draining,
    Leaving,
    Left,
    Dead,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Process {
    phase: Phase,
    party: Party,
    /// What the system calls of this phase have returned so far.
    answers: Vec<kernel::Answer>,
    has_entered: bool,
    /// Whether it has seen that its last member is gone.
    has_drained: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct World {
    kernel: Kernel,
    processes: Vec<Process>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    Step(usize),
    Kill(usize),
}

#[derive(Clone)]
struct Barrier {
    roles: Vec<Role>,
    most_deaths: usize,
    bug: Option<Bug>,
}

fn id(process: usize) -> SectionId {
    SectionId((process as u64 + 1) << 16)
}

impl Barrier {
    fn ancestors(&self, process: usize) -> Vec<usize> {
        let mut ancestors: Vec<usize> =
            std::iter::successors(self.roles[process].parent, |&parent| self.roles[parent].parent)
                .collect();
        ancestors.reverse();
        ancestors
    }

    /// `None` while the process has to wait.
    fn step(&self, world: &World, index: usize) -> Option<World> {
        let (role, before) = (&self.roles[index], &world.processes[index]);
        let has_ended =
            |other: usize| matches!(world.processes[other].phase, Phase::Left | Phase::Dead);
        let is_busy = |child: usize| {
            self.roles[child].parent == Some(index)
                && self.roles[child].awaited
                && !has_ended(child)
        };
        match before.phase {
            Phase::Unborn
                if role.parent.is_some_and(|parent| !world.processes[parent].has_entered) =>
            {
                return None;
            }
            Phase::Working if (0..self.roles.len()).any(is_busy) => return None,
            Phase::Left | Phase::Dead => return None,
            _ => {}
        }
        let checkouts = role.wants.iter().map(|&(checkout, _)| checkout).collect();
        let call = Call::new(
            world.kernel.clone(),
            index,
            checkouts,
            before.answers.clone(),
            before.phase == Phase::Looking,
            self.bug,
        );
        let mut after = before.clone();
        let reached = self.run(index, &mut after.party, before.phase, &call);
        let (kernel, answers) = call.finish();
        after = match reached {
            Err(_) => Process { answers, ..before.clone() },
            Ok(phase) => Process {
                phase,
                answers: Vec::new(),
                has_entered: after.has_entered || phase == Phase::Working,
                has_drained: after.has_drained
                    || (before.phase, phase) == (Phase::Draining, Phase::Leaving),
                ..after
            },
        };
        let mut next = World { kernel, processes: world.processes.clone() };
        next.processes[index] = after;
        (next != *world).then_some(next)
    }

    /// Drives a party as `Admission` does.
    fn run(
        &self,
        index: usize,
        party: &mut Party,
        phase: Phase,
        boards: &impl Boards,
    ) -> io::Result<Phase> {
        Ok(match phase {
            Phase::Unborn | Phase::Joining => {
                party
                    .join(boards, &self.ancestors(index).into_iter().map(id).collect::<Vec<_>>())?;
                Phase::Looking
            }
            Phase::Looking => match party.look(boards, || 0)? {
                Verdict::Go => Phase::Entering,
                Verdict::Deadlock(..) => Phase::Leaving,
                Verdict::Blocked(_) if party.ticket.is_some() => Phase::Looking,
                Verdict::Blocked(_) => queue::enqueue(party, boards, 1).map(|()| Phase::Looking)?,
            },
            Phase::Entering if party.try_enter(boards)? => Phase::Working,
            Phase::Entering => Phase::Looking,
            Phase::Working => Phase::Closing,
            Phase::Closing => party.close(boards).map(|()| Phase::Draining)?,
            Phase::Draining if party.member(boards)?.is_some() => Phase::Draining,
            Phase::Draining => Phase::Leaving,
            Phase::Leaving => party.leave(boards).map(|()| Phase::Left)?,
            Phase::Left | Phase::Dead => phase,
        })
    }

    /// Judged from the roles alone, not from what the parties believe.
    fn nobody_overlaps(&self, world: &World) -> bool {
        let working: Vec<usize> = (0..self.roles.len())
            .filter(|&index| world.processes[index].phase == Phase::Working)
            .collect();
        let conflict = |one: usize, other: usize| {
            let clash = |&(checkout, level): &(usize, Level)| {
                self.roles[other]
                    .wants
                    .iter()
                    .any(|&(same, theirs)| same == checkout && level.conflicts_with(theirs))
            };
            self.roles[one].wants.iter().any(clash)
        };
        let related = |one: usize, other: usize| {
            self.ancestors(one).contains(&other) || self.ancestors(other).contains(&one)
        };
        working.iter().all(|&one| {
            working
                .iter()
                .all(|&other| one == other || related(one, other) || !conflict(one, other))
        })
    }

    fn no_member_outlasts_its_section(world: &World) -> bool {
        let at_work = |process: &&Process| {
            matches!(process.phase, Phase::Looking | Phase::Entering | Phase::Working)
        };
        let ended = |owner: &&Process| owner.has_drained;
        world.processes.iter().filter(ended).all(|owner| {
            !world
                .processes
                .iter()
                .filter(at_work)
                .any(|member| member.party.has_joined(owner.party.id))
        })
    }

    fn is_over(&self, world: &World) -> bool {
        let never_starts = |index: usize| {
            let ended_outside = |process: &Process| {
                matches!(process.phase, Phase::Left | Phase::Dead) && !process.has_entered
            };
            self.ancestors(index).iter().any(|&ancestor| ended_outside(&world.processes[ancestor]))
        };
        (0..self.roles.len()).all(|index| {
            matches!(world.processes[index].phase, Phase::Left | Phase::Dead) || never_starts(index)
        })
    }
}

const EXCLUSION: &str = "conflicting parties never work at once";
const CONTAINMENT: &str = "a section that ends in order has no member left, and gains none";
const PROGRESS: &str = "someone can always move, and the end leaves no flag";

impl Model for Barrier {
    type State = World;
    type Action = Action;

    fn init_states(&self) -> Vec<World> {
        let process = |(index, role): (usize, &Role)| Process {
            phase: if role.parent.is_some() { Phase::Unborn } else { Phase::Joining },
            party: Party::new(id(index), role.wants.iter().map(|&(_, level)| level)),
            answers: Vec::new(),
            has_entered: false,
            has_drained: false,
        };
        vec![World {
            kernel: Kernel::default(),
            processes: self.roles.iter().enumerate().map(process).collect(),
        }]
    }

    fn actions(&self, world: &World, actions: &mut Vec<Action>) {
        let may_kill =
            world.processes.iter().filter(|process| process.phase == Phase::Dead).count()
                < self.most_deaths;
        for (index, process) in world.processes.iter().enumerate() {
            actions.push(Action::Step(index));
            if may_kill && !matches!(process.phase, Phase::Left | Phase::Dead) {
                actions.push(Action::Kill(index));
            }
        }
    }

    fn next_state(&self, world: &World, action: Action) -> Option<World> {
        match action {
            Action::Step(index) => self.step(world, index),
            Action::Kill(index) => {
                let mut next = world.clone();
                next.kernel.release(index);
                let process = &mut next.processes[index];
                (process.phase, process.party, process.answers) =
                    (Phase::Dead, Party::new(id(index), []), Vec::new());
                Some(next)
            }
        }
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(EXCLUSION, Self::nobody_overlaps),
            Property::always(CONTAINMENT, |_, world| Self::no_member_outlasts_its_section(world)),
            Property::always(PROGRESS, |model: &Self, world| match model.is_over(world) {
                true => world.kernel == Kernel::default(),
                false => (0..model.roles.len()).any(|index| model.makes_headway(world, index)),
            }),
            Property::sometimes("everyone gets in", |_, world: &World| {
                world.processes.iter().all(|process| process.has_entered)
            }),
        ]
    }
}

impl Barrier {
    /// Whether the process, left to run alone, gets further. Looking again is not headway.
    fn makes_headway(&self, world: &World, index: usize) -> bool {
        let before = &world.processes[index];
        let mut world = self.step(world, index);
        if before.phase != Phase::Draining {
            return world.is_some();
        }
        for _ in 0..2 * before.party.claims.len() {
            world = match world {
                Some(world) if world.processes[index].phase == Phase::Draining => {
                    self.step(&world, index)
                }
                other => other,
            };
        }
        world.is_some_and(|world| world.processes[index].phase != Phase::Draining)
    }
}
