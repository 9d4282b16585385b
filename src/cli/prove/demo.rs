//! `demo`.

use std::fmt::Write as _;
use std::process::ExitStatus;
use std::time::Instant;

use super::common::failure_unless;
use crate::Result;
use crate::barrier::Caller;
use crate::cli::objects::{self, DemoLine, DemoScene};
use crate::cli::options::Globals;
use crate::prove::Stage;
use crate::prove::demo::{self, Line, Score};

#[derive(clap::Args)]
pub(in crate::cli) struct Demo {}

pub(in crate::cli) fn demo(globals: &Globals, _: Demo) -> Result<ExitStatus> {
    let started = Instant::now();
    let (story, scores) = demo::run(&Stage::new("/".as_ref(), Caller::default())?)?;
    let seconds = started.elapsed().as_secs_f64();
    let text = || {
        let mut text = String::from("Two agents and you, in one checkout\n\n");
        for Line { who, command, output } in &story {
            let _ = write!(text, "{who}$ {command}\n{output}");
        }
        let _ =
            writeln!(text, "\n{:46}{:>10}{:>10}", "The same work, on real Git", "without", "with");
        for Score { scene, lost_without, lost_with } in &scores {
            let [without, with] =
                [lost_without, lost_with].map(|lost| format!("{lost} of {}", scene.total));
            let _ = writeln!(text, "\n{}", scene.story);
            let _ = writeln!(text, "  {:44}{without:>10}{with:>10}   {}", scene.loss, scene.remedy);
        }
        text + &format!("\nCounted just now in temporary repositories, in {seconds:.1} s.\n")
    };
    let scene = |&Score { scene, lost_without, lost_with }: &Score| DemoScene {
        name: scene.name,
        story: scene.story,
        total: scene.total,
        lost_without,
        lost_with,
        command: scene.remedy,
    };
    let line = |Line { who, command, output }: &Line| DemoLine {
        who,
        command: command.clone(),
        output: output.clone(),
    };
    globals.output().result(text, || objects::Demo {
        story: story.iter().map(line).collect(),
        scenes: scores.iter().map(scene).collect(),
        seconds,
    })?;
    Ok(failure_unless(scores.iter().all(|score| score.lost_with == 0)))
}
