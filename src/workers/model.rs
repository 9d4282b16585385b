//! Checks the lifecycle and the inbox under every interleaving of a supervisor that can die at any
//! step, a canceller, someone who looks, a notifier and two consumers. Every decision is made by the
//! production [`Life`]; a transaction is one step.

use stateright::{Checker as _, Model, Property};

use super::lifecycle::{Event, Life, Phase, Post};

const ATTEMPTS: u32 = 2;
const VISIBILITY: u64 = 2;
const LAST_TICK: u64 = 4;
const MOST_DELIVERIES: u32 = 3;
/// The first of the takers. It has the outcome reserved, and tries again with its ticket.
const NOTIFIER: usize = 0;

const ONE_FINAL_STATE: &str = "one final state";
const NOTHING_RUNS: &str = "nothing runs in a final state";
const NO_LOST_OUTCOME: &str = "a final state has its outcome";
const NO_STALE_EVENT: &str = "an earlier attempt's event does not count";
const ONE_TAKER: &str = "one taker at a time";
const NEVER_AFTER_RECEIPT: &str = "no delivery after the receipt";

#[derive(Clone, Copy, PartialEq)]
enum Bug {
    CancelReadsThenWrites,
    OutcomeInASecondWrite,
    AttemptNotCompared,
    SurvivorsLeftRunning,
    TakeReadsThenWrites,
    RetryTrustsItsTicket,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Supervisor {
    Waiting,
    Watching,
    /// The attempt's processes are gone, and this is still to be written.
    Reporting(Event),
    Done,
    Dead,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Taker {
    read: Option<Life>,
    /// With the time until which the outcome is its own.
    ticket: Option<(u32, u64)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct World {
    record: Life,
    now: u64,
    supervisor: Supervisor,
    command_runs: bool,
    /// The supervisor's last report, which may be repeated at any time.
    echo: Option<(Event, u32)>,
    canceller_read: Option<Life>,
    looker_has_stopped_survivors: bool,
    takers: [Taker; 3],
    first_final: Option<Phase>,
    has_receipt: bool,
    broken: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Start,
    End(Event),
    Report,
    Echo,
    TimeOut,
    Die,
    Cancel,
    Look,
    Tick,
    Take(usize),
    Acknowledge(usize),
    GiveBack,
}

struct Workers(Option<Bug>);

impl Workers {
    fn has(&self, bug: Bug) -> bool {
        self.0 == Some(bug)
    }

    fn hear(&self, world: &mut World, event: Event, attempt: Option<u32>) -> bool {
        let attempt = attempt.filter(|_| !self.has(Bug::AttemptNotCompared));
        let counted = world.record.hear(event, attempt, world.now + VISIBILITY);
        if counted && self.has(Bug::OutcomeInASecondWrite) {
            world.record.post = Post::Unwritten;
        }
        counted
    }

    fn supervise(&self, world: &mut World, step: Step) -> Option<()> {
        let (attempt, is_final) = (world.record.attempt, world.record.phase.is_final());
        world.supervisor = match (world.supervisor, step) {
            (Supervisor::Waiting, Step::Start) if is_final => Supervisor::Done,
            (Supervisor::Waiting, Step::Start) => {
                world.command_runs = self.hear(world, Event::Start, Some(attempt));
                Supervisor::Watching
            }
            (Supervisor::Watching, Step::End(event))
                if event != Event::Retry || attempt < ATTEMPTS =>
            {
                world.command_runs = false;
                Supervisor::Reporting(event)
            }
            (Supervisor::Reporting(event), Step::Report) => {
                self.hear(world, event, Some(attempt));
                world.echo = Some((event, attempt));
                Supervisor::Waiting
            }
            (state @ (Supervisor::Waiting | Supervisor::Watching), Step::TimeOut) => {
                self.hear(world, Event::TimeOut, Some(attempt));
                state
            }
            (Supervisor::Waiting | Supervisor::Watching | Supervisor::Reporting(_), Step::Die) => {
                Supervisor::Dead
            }
            _ => return None,
        };
        Some(())
    }

    fn take(&self, world: &mut World, who: usize) -> Option<()> {
        let (now, taker) = (world.now, &mut world.takers[who]);
        if self.has(Bug::TakeReadsThenWrites) && taker.read.is_none() {
            taker.read = Some(world.record);
            return Some(());
        }
        let mut life = taker.read.take().unwrap_or(world.record);
        let held = (who == NOTIFIER).then(|| taker.ticket.map_or(0, |(ticket, _)| ticket));
        let ticket = match life.take(held, now, now + VISIBILITY) {
            None if self.has(Bug::RetryTrustsItsTicket) && taker.ticket.is_some() => held?,
            taken => taken.filter(|&ticket| ticket <= MOST_DELIVERIES)?,
        };
        taker.ticket = Some((ticket, now + VISIBILITY));
        world.record = life;
        world.broken = world.broken.or(world.has_receipt.then_some(NEVER_AFTER_RECEIPT));
        Some(())
    }
}

impl Model for Workers {
    type State = World;
    type Action = Step;

    fn init_states(&self) -> Vec<World> {
        vec![World {
            record: Life::NEW,
            now: 0,
            supervisor: Supervisor::Waiting,
            command_runs: false,
            echo: None,
            canceller_read: None,
            looker_has_stopped_survivors: false,
            takers: Default::default(),
            first_final: None,
            has_receipt: false,
            broken: None,
        }]
    }

    fn actions(&self, _: &World, steps: &mut Vec<Step>) {
        use Step::*;
        steps.extend([Start, Report, Echo, TimeOut, Die, Cancel, Look, Tick, GiveBack]);
        steps.extend([Event::Succeed, Event::Fail, Event::Retry].map(End));
        steps.extend((0..3).flat_map(|who| [Take(who), Acknowledge(who)]));
    }

    fn next_state(&self, before: &World, step: Step) -> Option<World> {
        let mut world = before.clone();
        match step {
            Step::Echo => {
                let (event, attempt) = world.echo.take()?;
                world.broken = world
                    .broken
                    .or(self.hear(&mut world, event, Some(attempt)).then_some(NO_STALE_EVENT));
            }
            Step::Cancel
                if self.has(Bug::CancelReadsThenWrites) && world.canceller_read.is_none() =>
            {
                world.canceller_read = Some(world.record);
            }
            Step::Cancel => {
                world.record = world.canceller_read.take().unwrap_or(world.record);
                self.hear(&mut world, Event::Cancel, None);
            }
            Step::Look if world.supervisor != Supervisor::Dead => return None,
            Step::Look if !world.looker_has_stopped_survivors => {
                world.command_runs &= self.has(Bug::SurvivorsLeftRunning);
                world.looker_has_stopped_survivors = true;
            }
            Step::Look => _ = self.hear(&mut world, Event::Lose, None),
            Step::Tick => world.now = (world.now + 1).min(LAST_TICK),
            Step::Take(who) => self.take(&mut world, who)?,
            Step::Acknowledge(who) => {
                world.takers[who].ticket?;
                world.has_receipt = world.record.acknowledge();
            }
            Step::GiveBack => {
                let (ticket, _) = world.takers[NOTIFIER].ticket?;
                world.record.give_back(ticket);
                // It has finished, and tries no more.
                world.takers[NOTIFIER].ticket = Some((u32::MAX, 0));
            }
            _ => self.supervise(&mut world, step)?,
        }
        world.first_final =
            world.first_final.or(Some(world.record.phase).filter(|phase| phase.is_final()));
        (world != *before).then_some(world)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        fn ends_as(world: &World, phase: Phase) -> bool {
            world.record.phase == phase && world.has_receipt
        }
        vec![
            Property::always(ONE_FINAL_STATE, |_, world: &World| {
                world.first_final.is_none_or(|first| first == world.record.phase)
            }),
            Property::always(NOTHING_RUNS, |_, world: &World| {
                !(world.record.phase.is_final() && world.command_runs)
            }),
            // Whatever anyone has done or left undone, a taker who comes late enough gets it.
            Property::always(NO_LOST_OUTCOME, |_, world: &World| {
                let can_be_taken =
                    { world.record }.take(None, LAST_TICK + VISIBILITY, u64::MAX).is_some();
                can_be_taken == (world.record.phase.is_final() && !world.has_receipt)
            }),
            Property::always(NO_STALE_EVENT, |_, world: &World| {
                world.broken != Some(NO_STALE_EVENT)
            }),
            Property::always(NEVER_AFTER_RECEIPT, |_, world: &World| {
                world.broken != Some(NEVER_AFTER_RECEIPT)
            }),
            Property::always(ONE_TAKER, |_, world: &World| {
                world
                    .takers
                    .iter()
                    .filter(|taker| taker.ticket.is_some_and(|(_, until)| until > world.now))
                    .count()
                    < 2
            }),
            // Nothing returns to an earlier state, so this says that every run ends well.
            Property::eventually("it ends", |_, world: &World| world.record.phase.is_final()),
            Property::sometimes("succeeded", |_, world| ends_as(world, Phase::Succeeded)),
            Property::sometimes("failed", |_, world| ends_as(world, Phase::Failed)),
            Property::sometimes("cancelled", |_, world| ends_as(world, Phase::Cancelled)),
            Property::sometimes("timed out", |_, world| ends_as(world, Phase::TimedOut)),
            Property::sometimes("lost", |_, world| ends_as(world, Phase::Lost)),
        ]
    }
}

#[test]
fn a_worker_has_one_final_state_and_its_outcome_is_never_lost() {
    Workers(None).checker().spawn_dfs().join().assert_properties();
}

#[test]
fn the_checker_finds_each_planted_bug() {
    for (bug, property) in [
        (Bug::CancelReadsThenWrites, ONE_FINAL_STATE),
        (Bug::OutcomeInASecondWrite, NO_LOST_OUTCOME),
        (Bug::AttemptNotCompared, NO_STALE_EVENT),
        (Bug::SurvivorsLeftRunning, NOTHING_RUNS),
        (Bug::TakeReadsThenWrites, ONE_TAKER),
        (Bug::RetryTrustsItsTicket, NEVER_AFTER_RECEIPT),
    ] {
        let until = stateright::HasDiscoveries::AnyOf([property].into());
        Workers(Some(bug))
            .checker()
            .finish_when(until)
            .spawn_bfs()
            .join()
            .assert_any_discovery(property);
    }
}
