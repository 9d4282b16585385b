//! What is shown, apart from how. Text gets in only through [`Row::new`] and [`View`]'s
//! constructors, which make it printable.

use std::fmt::Write as _;

use ratatui::text::Span;

use crate::{Error, printable};

pub(super) const EVENTS: &str = "Events";
pub(super) const DIFF: &str = "Diff";

/// What a row means, and so its colour.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tone {
    Plain,
    Strong,
    Busy,
    Waiting,
    Trouble,
    Past,
}

#[derive(Clone, PartialEq)]
pub(super) struct Row {
    pub(super) tone: Tone,
    cells: Vec<String>,
    /// That of the step that it shows.
    pub(super) id: Option<String>,
}

impl Row {
    pub(super) fn new<C: AsRef<[u8]>>(tone: Tone, cells: impl IntoIterator<Item = C>) -> Self {
        const LONGEST: usize = 400;
        let cell = |cell: C| printable::text(cell).chars().take(LONGEST).collect();
        Self { tone, cells: cells.into_iter().map(cell).collect(), id: None }
    }

    pub(super) fn with_id(self, id: &str) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    pub(super) fn cells(&self) -> &[String] {
        &self.cells
    }
}

#[derive(Clone, PartialEq)]
pub(super) struct Panel {
    pub(super) title: &'static str,
    /// An id, for after the title.
    pub(super) subject: Option<String>,
    /// Whether it may share its lines with a neighbour.
    pub(super) is_narrow: bool,
    pub(super) rows: Vec<Row>,
}

impl Panel {
    pub(super) fn wide(title: &'static str, rows: Vec<Row>) -> Self {
        Self { title, subject: None, is_narrow: false, rows }
    }

    pub(super) fn narrow(title: &'static str, rows: Vec<Row>) -> Self {
        Self { is_narrow: true, ..Self::wide(title, rows) }
    }

    /// The width of each column's widest cell, on a terminal.
    pub(super) fn widths(&self) -> Vec<usize> {
        let columns = self.rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
        let widest = |column| {
            let cells = self.rows.iter().filter_map(|row| row.cells.get(column));
            cells.map(|cell: &String| Span::raw(cell).width()).max().unwrap_or(0)
        };
        (0..columns).map(widest).collect()
    }
}

#[derive(Clone, PartialEq)]
pub(super) struct View {
    heading: String,
    pub(super) panels: Vec<Panel>,
}

impl View {
    pub(super) fn new(heading: &[u8], panels: Vec<Panel>) -> Self {
        Self { heading: printable::text(heading), panels }
    }

    pub(super) fn of_failure(error: &Error) -> Self {
        let rows = vec![Row::new(Tone::Trouble, [error.to_string()])];
        Self::new(b"", vec![Panel::wide("Needs attention", rows)])
    }

    /// Puts more panels before the last. A failure stays alone.
    pub(super) fn with(mut self, more: &[Panel]) -> Self {
        if let last @ 1.. = self.panels.len().saturating_sub(1) {
            self.panels.splice(last..last, more.iter().cloned());
        }
        self
    }

    /// Newest first.
    pub(super) fn events(&self) -> &[Row] {
        self.panels.iter().find(|panel| panel.title == EVENTS).map_or(&[], |panel| &panel.rows)
    }

    pub(super) fn heading(&self) -> &str {
        &self.heading
    }

    /// For a pipe or a file.
    pub(super) fn text(&self) -> String {
        let mut text = format!("{}\n", self.heading);
        for panel in self.panels.iter().filter(|panel| !panel.rows.is_empty()) {
            let _ = writeln!(text, "\n{}", panel.title);
            let widths = panel.widths();
            for row in &panel.rows {
                text.extend(row.id.iter().map(|id| format!("  {id}")));
                for (cell, &width) in row.cells.iter().zip(&widths).filter(|(_, width)| **width > 0)
                {
                    let _ = write!(text, "  {cell}{:1$}", "", width - Span::raw(cell).width());
                }
                text.truncate(text.trim_end_matches(' ').len());
                text.push('\n');
            }
        }
        text
    }
}
