//! What the user has chosen, and what each key does to that.
//!
//! An undo goes from `Idle` through `Checking` and `Confirming` to `Undoing`, and back. It is about
//! the id that was selected when `u` was pressed, whatever rows have come since, and only a `y`
//! that follows the question confirms it.

use ratatui::crossterm::event::KeyCode;

use super::panel::{DIFF, EVENTS, Panel, Row, Tone, View};
use super::steps::{Answer, Question};

const PAGE: isize = 10;

#[derive(Default)]
pub(super) enum Undo {
    #[default]
    Idle,
    Checking,
    /// The id, and the question.
    Confirming(String, String),
    Undoing,
}

#[derive(Default)]
pub(super) struct Controls {
    /// The title of the one panel that fills the screen.
    pub(super) zoomed: Option<&'static str>,
    /// How far that panel is scrolled, or else the diff.
    pub(super) scrolled: usize,
    /// Without one, the newest step is selected.
    pinned: Option<String>,
    /// The step whose diff has last been asked for.
    asked: Option<String>,
    diff: Vec<Row>,
    pub(super) undo: Undo,
    /// What the last undo came to, until the next key.
    pub(super) outcome: Option<(Tone, String)>,
}

impl Controls {
    /// The selected step's place among the events.
    pub(super) fn selected(&self, view: &View) -> usize {
        let mut steps = view.events().iter();
        steps.position(|row| row.id.is_some() && row.id == self.pinned).unwrap_or(0)
    }

    fn selected_id(&self, view: &View) -> Option<String> {
        view.events().get(self.selected(view))?.id.clone()
    }

    pub(super) fn diff_panel(&self) -> Panel {
        let mut panel = Panel::wide(DIFF, self.diff.clone());
        panel.subject.clone_from(&self.asked);
        panel
    }

    /// Asks for the diff, if another step has come to be selected.
    pub(super) fn follow_selection(&mut self, view: &View) -> Option<Question> {
        let id = self.selected_id(view).filter(|id| self.asked.as_ref() != Some(id))?;
        (self.asked, self.diff) = (Some(id.clone()), Vec::new());
        if self.zoomed.is_none_or(|title| title == DIFF) {
            self.scrolled = 0;
        }
        Some(Question::Diff(id))
    }

    pub(super) fn hear(&mut self, answer: Answer) {
        match answer {
            Answer::Diff(id, rows) if self.asked.as_ref() == Some(&id) => self.diff = rows,
            Answer::Diff(..) => {}
            Answer::Confirm(id, question) => self.undo = Undo::Confirming(id, question),
            Answer::Done(tone, text) => {
                // The undo is the newest step now, and `u` takes it back.
                self.pinned.take_if(|_| tone != Tone::Trouble);
                (self.undo, self.outcome) = (Undo::Idle, Some((tone, text)));
            }
        }
    }

    pub(super) fn press(&mut self, key: KeyCode, view: &View) -> Option<Question> {
        self.outcome = None;
        match (std::mem::take(&mut self.undo), key) {
            (Undo::Confirming(id, _), KeyCode::Char('y' | 'Y')) => {
                self.undo = Undo::Undoing;
                return Some(Question::Undo(id));
            }
            (Undo::Confirming(..), _) => {}
            (Undo::Idle, KeyCode::Char('u')) => {
                self.pinned = self.selected_id(view);
                let question = Question::Preview(self.pinned.clone()?);
                self.undo = Undo::Checking;
                return Some(question);
            }
            (Undo::Idle, key) => self.navigate(key, view),
            (busy, _) => self.undo = busy,
        }
        None
    }

    fn navigate(&mut self, key: KeyCode, view: &View) {
        let titles = view.panels.iter().map(|panel| panel.title).chain([DIFF]);
        let stops: Vec<_> = [None].into_iter().chain(titles.map(Some)).collect();
        let stop = stops.iter().position(|&stop| stop == self.zoomed).unwrap_or(0);
        let zoomed = match key {
            KeyCode::Tab | KeyCode::Right => stops[(stop + 1) % stops.len()],
            KeyCode::BackTab | KeyCode::Left => stops[(stop + stops.len() - 1) % stops.len()],
            KeyCode::Enter if self.zoomed != Some(DIFF) => Some(DIFF),
            KeyCode::Enter | KeyCode::Esc => None,
            KeyCode::Down | KeyCode::Char('j') => return self.step(1, view),
            KeyCode::Up | KeyCode::Char('k') => return self.step(-1, view),
            KeyCode::Home | KeyCode::Char('g') => return self.step(isize::MIN, view),
            KeyCode::PageDown | KeyCode::Char(' ') => return self.page(PAGE, view),
            KeyCode::PageUp | KeyCode::Char('b') => return self.page(-PAGE, view),
            _ => return,
        };
        (self.zoomed, self.scrolled) = (zoomed, 0);
        // A diff that is being read stays.
        if zoomed == Some(DIFF) {
            self.pinned = self.selected_id(view);
        }
    }

    fn step(&mut self, rows: isize, view: &View) {
        if self.zoomed.is_some_and(|title| title != EVENTS) {
            self.scrolled = self.scrolled.saturating_add_signed(rows);
            return;
        }
        let events = view.events();
        let place =
            self.selected(view).saturating_add_signed(rows).min(events.len().saturating_sub(1));
        self.pinned = events.get(place).filter(|_| place > 0).and_then(|row| row.id.clone());
    }

    fn page(&mut self, rows: isize, view: &View) {
        match self.zoomed {
            Some(EVENTS) => self.step(rows, view),
            _ => self.scrolled = self.scrolled.saturating_add_signed(rows),
        }
    }
}
