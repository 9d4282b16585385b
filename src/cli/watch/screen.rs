//! Draws a view on the terminal.

use std::io;
use std::mem::ManuallyDrop;

use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style, Stylize as _};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType};
use ratatui::{DefaultTerminal, Frame};

use super::panel::{Panel, Tone, View};

const KEYS: &str = "q quit  tab one panel  ↑↓ scroll  r refresh ";
/// From this width on, narrow panels stand side by side.
const WIDE: u16 = 110;
const GAP: usize = 2;

/// The terminal, which is put back when this is dropped.
pub(super) struct Screen {
    /// Its own clean-up panics if the terminal has hung up.
    terminal: ManuallyDrop<DefaultTerminal>,
    pub(super) view: View,
    /// The title of the one panel that fills the screen.
    zoomed: Option<&'static str>,
    scrolled: usize,
}

impl Screen {
    pub(super) fn open(view: View) -> io::Result<Self> {
        let terminal = ManuallyDrop::new(ratatui::try_init()?);
        Ok(Self { terminal, view, zoomed: None, scrolled: 0 })
    }

    pub(super) fn press(&mut self, key: KeyCode) {
        const PAGE: isize = 20;
        let titles = self.view.panels.iter().map(|panel| Some(panel.title));
        let stops: Vec<_> = [None].into_iter().chain(titles).collect();
        let stop = stops.iter().position(|&stop| stop == self.zoomed).unwrap_or(0);
        let by = |rows| (self.zoomed, self.scrolled.saturating_add_signed(rows));
        (self.zoomed, self.scrolled) = match key {
            KeyCode::Tab | KeyCode::Right => (stops[(stop + 1) % stops.len()], 0),
            KeyCode::BackTab | KeyCode::Left => (stops[(stop + stops.len() - 1) % stops.len()], 0),
            KeyCode::Esc => (None, 0),
            KeyCode::Down | KeyCode::Char('j') => by(1),
            KeyCode::Up | KeyCode::Char('k') => by(-1),
            KeyCode::PageDown | KeyCode::Char(' ') => by(PAGE),
            KeyCode::PageUp => by(-PAGE),
            _ => return,
        };
    }

    pub(super) fn draw(&mut self) -> io::Result<()> {
        let Self { terminal, view, zoomed, scrolled } = self;
        let drawn = terminal.draw(|frame| {
            let whole = frame.area();
            let top = Rect { height: whole.height.min(1), ..whole };
            let body = Rect { y: top.height, height: whole.height - top.height, ..whole };
            let heading = Line::from_iter([" interlock ".bold(), Span::raw(view.heading())]);
            if heading.width() + Span::raw(KEYS).width() < usize::from(whole.width) {
                frame.render_widget(Line::from(KEYS.dim()).right_aligned(), top);
            }
            frame.render_widget(heading, top);
            // Without one panel in view, the arrows scroll the last.
            let only = view.panels.iter().find(|panel| Some(panel.title) == *zoomed);
            let places = only.map_or_else(|| arrange(view, body), |only| vec![(only, body)]);
            for (index, &(panel, area)) in places.iter().enumerate() {
                let is_last = index + 1 == places.len();
                if is_last {
                    let room = usize::from(area.height.saturating_sub(2));
                    *scrolled = panel.rows.len().saturating_sub(room).min(*scrolled);
                }
                draw_panel(frame, panel, area, if is_last { *scrolled } else { 0 });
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

/// Leaves out the empty panels but the last, which gets the room that is left.
fn arrange(view: &View, body: Rect) -> Vec<(&Panel, Rect)> {
    let mut bands: Vec<Vec<&Panel>> = Vec::new();
    for (index, panel) in view.panels.iter().enumerate() {
        match bands.last_mut() {
            _ if panel.rows.is_empty() && index + 1 < view.panels.len() => {}
            Some(band) if body.width >= WIDE && panel.is_narrow && is_half_empty(band) => {
                band.push(panel);
            }
            _ => bands.push(vec![panel]),
        }
    }
    let wanted = |band: &Vec<&Panel>| band.iter().map(|panel| panel.rows.len() + 2).max();
    let heights: Vec<usize> = bands.iter().filter_map(wanted).collect();
    let (mut places, mut y) = (Vec::new(), body.y);
    for (band, height) in bands.iter().zip(share(&heights, body.height.into())) {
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

fn draw_panel(frame: &mut Frame<'_>, panel: &Panel, area: Rect, first: usize) {
    let block = Block::bordered().border_type(BorderType::Rounded).border_style(Style::new().dim());
    let inner = block.inner(area);
    let rows = panel.rows.iter().skip(first).take(inner.height.into());
    let title = match panel.rows.len() - rows.len() {
        0 => format!(" {} ", panel.title),
        hidden => format!(" {} ({hidden} more) ", panel.title),
    };
    frame.render_widget(block.title(title.bold().not_dim()), area);

    let mut widths = panel.widths();
    let gaps = GAP * widths.iter().filter(|&&width| width > 0).count().saturating_sub(1);
    widths = share(&widths, usize::from(inner.width).saturating_sub(gaps + 2));
    for (row, y) in rows.zip(inner.y..) {
        let style = match row.tone {
            Tone::Plain => Style::new(),
            Tone::Busy => Style::new().fg(Color::Green),
            Tone::Waiting => Style::new().fg(Color::Yellow),
            Tone::Trouble => Style::new().fg(Color::Red),
            Tone::Past => Style::new().dim(),
        };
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
