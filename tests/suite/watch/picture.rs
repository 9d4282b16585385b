//! A busy repository on the screen. With `INTERLOCK_TEST_PICTURE=FILE`, that is saved as an SVG.

use std::fmt::Write as _;

use crate::support::*;

const COLUMNS: u16 = 112;
const ROWS: u16 = 40;
/// A cell, and the margin, in pixels.
const WIDTH: u16 = 9;
const HEIGHT: u16 = 20;
const MARGIN: u16 = 12;

#[test]
fn a_busy_repository() {
    let repo = sandbox().init("shop");
    repo.sh("mkdir src docs && touch src/cart.rs src/price.rs src/tax.rs docs/api.md").ok();
    repo.sh("git add . && git commit -qm second && git branch release").ok();
    let gate = repo.gate("forever");
    for tool in ["rustfmt", "cargo", "codex"] {
        repo.home().script(&format!("bin/{tool}"), &gate.to_string());
    }
    let add = |actor, path: &str| {
        repo.write("../patch", format!("--- a/{path}\n+++ b/{path}\n@@ -0,0 +1 @@\n+x\n"));
        repo.by(actor, "apply --no-sync ../patch").ok();
    };
    add("gemini-1", "docs/api.md");
    repo.by("gemini-1", "commit -m 'Describe the checkout API'").ok();
    repo.by("claude-1", "checkpoint save --label 'before the tax rewrite'").ok();
    add("claude-1", "src/tax.rs");
    add("codex-1", "src/cart.rs");
    add("claude-1", "src/price.rs");
    repo.by("claude-1", "claim src/tax.rs src/price.rs").ok();
    repo.by("gemini-1", "claim docs --ttl 1h").ok();
    repo.write("notes.txt", "");
    repo.home().script("bin/claude", "touch $INTERLOCK_ACTOR");
    repo.interlock("run --name coupons -- claude -p 'Add coupons'").ok();
    repo.interlock("run --name invoices -- claude -p 'Print invoices'").ok();
    let mut running = Vec::new();
    for command in
        ["run --name search -- codex exec 'Speed up search'", "land coupons --check 'cargo test'"]
    {
        running.push(repo.interlock(command).start());
        gate.reached();
    }
    running.push(repo.interlock("land invoices").start());
    eventually("both are landing", || repo.json("worker show invoices")["landing"] == "queued");
    for command in ["lock database -- cargo test", "edit -- rustfmt src/cart.rs"] {
        running.push(repo.by("codex-1", command).start());
        gate.reached();
    }
    running.push(repo.by("gemini-2", "lock database -- cargo test").start());
    running.push(repo.queue(1, &mut repo.by("gemini-1", "git switch release")));
    running.push(repo.queue(2, &mut repo.by("claude-1", "update src/tax.rs -- sed s/19/21/")));

    let terminal = Terminal::new(&repo, COLUMNS, ROWS);
    let _watch = terminal.start("watch");
    terminal.shows(&["Locks", "Claims"]);
    terminal.shows(&["gemini-2", "database", "waits for codex-1"]);
    terminal.shows(&["claude-1", "waits for gemini-1"]);
    terminal.shows(&["claude-1", "apply", "src/price.rs"]);
    terminal.shows(&["search", "running"]);
    terminal.shows(&["2  invoices  onto main"]);
    terminal.until("drawn", |screen| screen.contents().ends_with('╯'));
    if let Some(file) = std::env::var_os("INTERLOCK_TEST_PICTURE") {
        std::fs::write(file, svg(&terminal.screen())).unwrap();
    }
}

/// Each word is put in its cells, and frames are drawn as shapes, so any font will do.
fn svg(screen: &vt100::Screen) -> String {
    let (width, height) = (COLUMNS * WIDTH + 2 * MARGIN, ROWS * HEIGHT + 2 * MARGIN);
    let (mut frames, mut words) = (String::new(), String::new());
    for row in 0..ROWS {
        let cells: Vec<_> = (0..COLUMNS).map(|at| (at, screen.cell(row, at).unwrap())).collect();
        let is_text = |cell: &vt100::Cell| !"╭╮╰╯─│ ".contains(cell.contents());
        for run in cells.chunk_by(|one, other| is_text(one.1) && is_text(other.1)) {
            let ((column, cell), y) = (run[0], MARGIN + row * HEIGHT);
            let x = MARGIN + column * WIDTH;
            let (middle, right, centre, bottom) =
                (x + WIDTH / 2, x + WIDTH, y + HEIGHT / 2, y + HEIGHT);
            let corner = |from, to| format!("M{middle} {from}Q{middle} {centre} {to} {centre}");
            match cell.contents() {
                "" | " " => {}
                "─" if frames.ends_with(&format!(" {centre}H{x}")) => {
                    frames.truncate(frames.rfind('H').unwrap());
                    frames += &format!("H{right}");
                }
                "─" => frames += &format!("M{x} {centre}H{right}"),
                "│" => frames += &format!("M{middle} {y}V{bottom}"),
                "╭" => frames += &corner(bottom, right),
                "╮" => frames += &corner(bottom, x),
                "╰" => frames += &corner(y, right),
                "╯" => frames += &corner(y, x),
                _ => {
                    let text: String = run.iter().map(|(_, cell)| cell.contents()).collect();
                    let text = text.replace('&', "&amp;").replace('<', "&lt;");
                    let (y, style) = (y + HEIGHT * 3 / 4, style(cell));
                    let _ = write!(words, r#"<text x="{x}" y="{y}"{style}>{text}</text>"#);
                }
            }
        }
        words.push('\n');
    }
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}">
<title>interlock watch</title>
<rect width="{width}" height="{height}" rx="8" fill="#14181f"/>
<path fill="none" stroke="#47505e" d="{frames}"/>
<g font-family="Menlo,'DejaVu Sans Mono','Liberation Mono',monospace" font-size="15" fill="#d5dbe5">
{words}</g>
</svg>
"##
    )
}

fn style(cell: &vt100::Cell) -> &'static str {
    match cell.fgcolor() {
        vt100::Color::Idx(1) => r##" fill="#ff7b72""##,
        vt100::Color::Idx(2) => r##" fill="#6bd389""##,
        vt100::Color::Idx(3) => r##" fill="#e9c35b""##,
        _ if cell.bold() => r#" font-weight="bold""#,
        _ if cell.dim() => r##" fill="#8791a0""##,
        _ => "",
    }
}
