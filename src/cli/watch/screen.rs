//! Draws a view on the terminal.

use std::io;
use std::mem::ManuallyDrop;

use ratatui::layout::Rect;
use ratatui::style::{Color, Style, Stylize as _};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Paragraph, Wrap};
use ratatui::{DefaultTerminal, Frame};

use super::controls::{Controls, Undo};
use super::panel::{DIFF, EVENTS, Panel, Tone, View};
use crate::cli::diff::is_colour_wanted;

/// From this width on, narrow panels stand side by side, and so do the events and the diff.
const WIDE: u16 = 110;
const GAP: usize = 2;

/// The terminal, which is put back when this is dropped.
pub(super) struct Screen {
    /// Its own clean-up panics if the terminal has hung up.
    terminal: ManuallyDrop<DefaultTerminal>,
}

impl Screen {
    pub(super) fn open() -> io::Result<Self> {
        Ok(Self { terminal: ManuallyDrop::new(ratatui::try_init()?) })
    }

    pub(super) fn draw(&mut self, view: &View, controls: &mut Controls) -> io::Result<()> {
        let diff = controls.diff_panel();
        let drawn = self.terminal.draw(|frame| {
            let whole = frame.area();
            let top = Rect { height: whole.height.min(1), ..whole };
            frame.render_widget(
                Line::from_iter([" interlock ".bold(), Span::raw(view.heading())]),
                top,
            );
            let rest = Rect { y: top.height, height: whole.height - top.height, ..whole };
            let body = draw_footer(frame, controls, rest);

            let only =
                view.panels.iter().chain([&diff]).find(|one| Some(one.title) == controls.zoomed);
            for (panel, area) in
                only.map_or_else(|| arrange(view, &diff, body), |only| vec![(only, body)])
            {
                let room = usize::from(area.height.saturating_sub(2));
                let last_start = panel.rows.len().saturating_sub(room);
                let selected = (panel.title == EVENTS).then(|| controls.selected(view));
                let first = match selected {
                    Some(selected) => selected.saturating_sub(room / 2).min(last_start),
                    None if only.is_some() || panel.title == DIFF => {
                        controls.scrolled = controls.scrolled.min(last_start);
                        controls.scrolled
                    }
                    None => 0,
                };
                draw_panel(frame, panel, area, first, selected);
                draw_keys(frame, panel.title, only.is_some(), area);
            }
        });
        drawn.map(drop)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = self.terminal.show_cursor();
        let _ = ratatui::try_restore();
    }
}

/// Draws any question or outcome at the bottom of `area`, and returns what is left.
fn draw_footer(frame: &mut Frame<'_>, controls: &Controls, area: Rect) -> Rect {
    let (tone, text) = match (&controls.undo, &controls.outcome) {
        (Undo::Checking, _) => (Tone::Waiting, "Checking…".into()),
        (Undo::Confirming(_, question), _) => {
            (Tone::Waiting, format!("{question} Press y to undo, or n."))
        }
        (Undo::Undoing, _) => (Tone::Waiting, "Undoing…".into()),
        (Undo::Idle, Some((tone, text))) => (*tone, text.replace('\n', " ")),
        (Undo::Idle, None) => return area,
    };
    // Words that go to the next line leave some room unused.
    let lines = Span::raw(&text).width().div_ceil(usize::from(area.width.max(2) - 1));
    let lines = lines + usize::from(lines > 1);
    let height = (lines as u16).min(area.height.div_ceil(2));
    let footer = Rect {
        x: area.width.min(1),
        y: area.bottom() - height,
        width: area.width.saturating_sub(1),
        height,
    };
    frame.render_widget(Paragraph::new(text).style(style(tone)).wrap(Wrap { trim: true }), footer);
    Rect { height: area.height - height, ..area }
}

/// Leaves out the empty panels but the events, which with the diff get the room that is left.
fn arrange<'a>(view: &'a View, diff: &'a Panel, body: Rect) -> Vec<(&'a Panel, Rect)> {
    /// Where the events stand above the diff, they want no more lines than this.
    const MOST_ABOVE: usize = 6;
    const LEAST_DIFF: usize = 6;
    let (is_wide, mut bands) = (body.width >= WIDE, Vec::<Vec<&Panel>>::new());
    let diff = Some(diff).filter(|_| !view.events().is_empty());
    for panel in view.panels.iter().chain(diff) {
        match bands.last_mut() {
            _ if panel.rows.is_empty() && ![EVENTS, DIFF].contains(&panel.title) => {}
            Some(band)
                if is_wide && (panel.title == DIFF || (panel.is_narrow && is_half_empty(band))) =>
            {
                band.push(panel);
            }
            _ => bands.push(vec![panel]),
        }
    }
    // The diff's length does not count, or else everything would move with the selection.
    let wanted = |panel: &&Panel| match panel.title {
        EVENTS if !is_wide => panel.rows.len().min(MOST_ABOVE.max(usize::from(body.height) / 4)),
        DIFF => LEAST_DIFF.max(usize::from(body.height) / 3),
        _ => panel.rows.len(),
    };
    let heights = bands.iter().filter_map(|band| Some(band.iter().map(wanted).max()? + 2));
    let (mut places, mut y) = (Vec::new(), body.y);
    for (band, height) in bands.iter().zip(share(&heights.collect::<Vec<_>>(), body.height.into()))
    {
        let (height, width) = (height as u16, body.width / band.len() as u16);
        for (x, &panel) in [0, width].into_iter().zip(band) {
            let width = if x == 0 { width } else { body.width - x };
            places.push((panel, Rect { x, y, width, height }));
        }
        y += height;
    }
    places
}

fn is_half_empty(band: &[&Panel]) -> bool {
    matches!(band, [only] if only.is_narrow)
}

/// Divides `room`: small panels get the height that they want, and large ones are cut to the same
/// height. The last one gets any rest.
fn share(heights: &[usize], room: usize) -> Vec<usize> {
    let total = |most: usize| heights.iter().map(|&wanted| wanted.min(most)).sum::<usize>();
    let most = (0..=room).take_while(|&most| total(most) <= room).last().unwrap_or(0);
    let mut shares: Vec<usize> = heights.iter().map(|&wanted| wanted.min(most)).collect();
    if let Some(last) = shares.last_mut() {
        *last += room - total(most);
    }
    shares
}

/// Draws the keys that work in a panel over its lower edge, if they fit.
fn draw_keys(frame: &mut Frame<'_>, title: &str, is_alone: bool, area: Rect) {
    let keys = match (title, is_alone) {
        (EVENTS, _) => " ↑↓ select  u undo  tab one panel  q quit ",
        (DIFF, false) => " enter full screen  space/b scroll ",
        (_, true) => " ↑↓ scroll  tab next panel  esc back  q quit ",
        (_, false) => return,
    };
    if area.height > 1 && Span::raw(keys).width() + 2 <= usize::from(area.width) {
        frame.buffer_mut().set_string(area.x + 1, area.bottom() - 1, keys, Style::new().dim());
    }
}

fn style(tone: Tone) -> Style {
    let colour = |colour| if is_colour_wanted() { Style::new().fg(colour) } else { Style::new() };
    match tone {
        Tone::Plain => Style::new(),
        Tone::Strong => Style::new().bold(),
        Tone::Busy => colour(Color::Green),
        Tone::Waiting => colour(Color::Yellow),
        Tone::Trouble => colour(Color::Red),
        Tone::Past => Style::new().dim(),
    }
}

/// `first` and `selected` are places among its rows.
fn draw_panel(
    frame: &mut Frame<'_>,
    panel: &Panel,
    area: Rect,
    first: usize,
    selected: Option<usize>,
) {
    let block = Block::bordered().border_type(BorderType::Rounded).border_style(Style::new().dim());
    let inner = block.inner(area);
    let rows = panel.rows.iter().enumerate().skip(first).take(inner.height.into());
    let mut title = format!(" {} ", panel.title);
    title.extend(panel.subject.iter().map(|id| format!("of {id} ")));
    if let hidden @ 1.. = panel.rows.len() - rows.len() {
        title += &format!("({hidden} more) ");
    }
    frame.render_widget(block.title(title.bold().not_dim()), area);

    let mut widths = panel.widths();
    let gaps = GAP * widths.iter().filter(|&&width| width > 0).count().saturating_sub(1);
    widths = share(&widths, usize::from(inner.width).saturating_sub(gaps + 2));
    for ((place, row), y) in rows.zip(inner.y..) {
        let style = style(row.tone);
        if selected == Some(place) && inner.width > 0 {
            frame.buffer_mut().set_stringn(inner.x, y, "›", 1, style);
            frame.buffer_mut().set_style(Rect { y, height: 1, ..inner }, Style::new().reversed());
        }
        let mut x = inner.x + 1;
        for (cell, &width) in row.cells().iter().zip(&widths).filter(|(_, width)| **width > 0) {
            let is_cut = Span::raw(cell).width() > width;
            let buffer = frame.buffer_mut();
            let (end, _) = buffer.set_stringn(x, y, cell, width - usize::from(is_cut), style);
            if is_cut {
                buffer.set_stringn(end, y, "…", 1, style);
            }
            x += (width + GAP) as u16;
        }
    }
}
