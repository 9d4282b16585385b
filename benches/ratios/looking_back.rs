//! `history PATH`, `show` and `blame` after a long history, beside a short one.

use std::fs;
use std::path::PathBuf;

use interlock::{Checkout, Options};

use crate::harness::*;

const ROUNDS: usize = 101;
const FILES: usize = 2000;
const ACTORS: usize = 8;

struct Project {
    top: PathBuf,
    /// The first operation, and the last.
    ids: [String; 2],
}

type Arguments<'a> = &'a dyn Fn(&Project) -> [String; 2];

pub fn run(bench: &Bench) {
    let [young, old] = [100, 100_000].map(|operations| Project::after(bench, operations));
    let (busy, rare) = (file_name(0), file_name(FILES - 1));
    let cases: [(&str, Arguments<'_>); 6] = [
        ("`history PATH`, of a file with every tenth operation", &|_| {
            ["history".into(), busy.clone()]
        }),
        ("`history PATH`, of a file with only the first", &|_| ["history".into(), rare.clone()]),
        ("`history PATH`, of a file with one in 550", &|_| ["history".into(), file_name(7)]),
        ("`show` of the first operation", &|project| ["show".into(), project.ids[0].clone()]),
        ("`show` of the last, by a prefix", &|project| {
            ["show".into(), project.ids[1][..15].into()]
        }),
        ("`blame`", &|_| ["blame".into(), busy.clone()]),
    ];
    for (name, arguments) in cases {
        let run = |project: &Project| command(&project.top, INTERLOCK, arguments(project));
        let times = medians(ROUNDS, || time(&mut run(&old)), || time(&mut run(&young)));
        report(&format!("{name}, after 100,000 operations beside 100"), times, 2.0);
        report_memory("Its peak memory", &run(&old), 32.0);
    }
}

impl Project {
    /// Eight actors take turns to rewrite a line in one of 500 files. All is committed after each
    /// 1,000 operations but the last.
    fn after(bench: &Bench, operations: usize) -> Self {
        let top = bench.repository(&format!("looking-back-{operations}"), FILES);
        let mut random = fastrand::Rng::with_seed(1);
        for number in 0..operations {
            let name = file_name(match number {
                0 => FILES - 1,
                _ if number % 10 == 1 => 0,
                _ => random.usize(1..500),
            });
            let checkout = Checkout::at(&top).with_actor(format!("agent-{}", number % ACTORS));
            if number > 0 && number % 1000 == 0 {
                shell(&top, &format!("{INTERLOCK} git commit -qam next"));
            }
            let _edit = checkout.edit_with(Options::new().path(&name)).unwrap();
            let text = fs::read_to_string(top.join(&name)).unwrap();
            let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
            lines[random.usize(..20)] = format!("operation {number}");
            fs::write(top.join(&name), lines.join("\n") + "\n").unwrap();
        }
        let events = Checkout::at(&top).history().unwrap();
        let edits = Vec::from_iter(events.iter().filter(|event| event.kind == "edit"));
        assert_eq!(edits.len(), operations);
        shell(&top, "sync");
        Self { ids: [0, operations - 1].map(|place| edits[place].id.clone()), top }
    }
}
