use super::*;
use crate::repo::version::Version;
use crate::store::operation::Change;

/// An id is made before its operation is appended, so the log is not in the order of the ids.
#[test]
fn a_reader_sees_each_operation_once_however_the_log_is_trimmed() {
    let folder = tempfile::tempdir().unwrap();
    let state = State::in_git_dir(folder.path());
    let ids = [5, 7, 3, 9].map(|number| Id::parse(&format!("{number:016x}")).unwrap());
    let add = |id| append(&state, &Operation { kind: Kind::Edit, ..Operation::dropped(id) });
    let news = |position| {
        let mut seen = Vec::new();
        (follow(&state, position, |operation| seen.push(operation.id)).unwrap(), seen)
    };
    ids[..2].iter().copied().try_for_each(add).unwrap();
    let (position, seen) = news(None);
    assert_eq!(seen, ids[..2]);

    ids[2..].iter().copied().try_for_each(add).unwrap();
    trim(&state, &ids[..2].iter().copied().collect(), &[ids[1]].into()).unwrap();
    let (position, seen) = news(position);
    assert_eq!((&seen[..], news(position).1), (&ids[2..], Vec::new()));
    assert_eq!(read(&state).unwrap().len(), 2);
}

fn id(number: u64) -> Id {
    Id::parse(&format!("{number:016x}")).unwrap()
}

/// Some megabytes of operations, with ids out of order, a huge one, repeats and torn frames.
fn busy_log(state: &State, random: &mut fastrand::Rng) {
    for number in 1..6000 {
        let files = if number == 3000 { 20_000 } else { random.usize(0..3) };
        let change = |_| Change {
            path: format!("d{}/f{}", random.u8(..9), random.u16(..300)).into(),
            before: None,
            after: Some(Version::of(0o100_644, b"")),
        };
        let changes = (0..files).map(change).collect();
        let actor = [None, Some("ann"), Some("ann/sub"), Some("anna"), Some("bob")];
        let operation = Operation {
            kind: Kind::Edit,
            actor: actor[random.usize(..5)].map(Into::into),
            changes,
            ..Operation::dropped(id(number ^ 5))
        };
        append(state, &operation).unwrap();
        if number % 500 == 0 {
            append(state, &operation).unwrap();
            let frame = frame::encode(&operation).unwrap();
            let mut log = File::options().append(true).open(state.path().join(FILE)).unwrap();
            log.write_all(&frame[..random.usize(..frame.len().min(200))]).unwrap();
        }
    }
}

fn assert_searches_agree_with_a_full_read(state: &State, random: &mut fastrand::Rng) {
    let all = read(state).unwrap();
    let log = Log::open(state).unwrap();
    for _ in 0..12 {
        let (file, folder) = (format!("d3/f{}", random.u16(..300)), format!("d{}", random.u8(..9)));
        let paths = [vec![], vec![file.clone()], vec![folder, file], vec![String::new()]];
        let [from, to] = [(); 2].map(|()| random.usize(..all.len()));
        let query = Query {
            ids: None,
            paths: paths[random.usize(..4)].iter().map(|path| path.clone().into()).collect(),
            actor: [None, Some("ann"), Some("")][random.usize(..3)].map(Into::into),
            since: Some(Moment::After(all[from.min(to)].id)),
            until: Some(Moment::Before(all[from.max(to)].id)),
        };
        let between = all.get(from.min(to) + 1..from.max(to)).unwrap_or_default();
        let expected = between.iter().rev().filter(|one| query.wants(one)).map(|one| one.id);
        let found = log.newest_first(&query).unwrap().map(|one| one.unwrap().id);
        assert_eq!(found.collect::<Vec<_>>(), expected.collect::<Vec<_>>(), "{query:?}");
        let number = all[from].id.number();
        let by_id = Query { ids: Some(number..=number), ..Query::default() };
        assert_eq!(log.newest_first(&by_id).unwrap().next().unwrap().unwrap(), all[from]);
    }
}

#[test]
fn a_search_finds_what_a_full_read_does_whatever_has_become_of_the_index() {
    let folder = tempfile::tempdir().unwrap();
    let (state, mut random) = (State::in_git_dir(folder.path()), fastrand::Rng::with_seed(1));
    let (log, index) = (state.path().join(FILE), state.path().join("log-index"));
    busy_log(&state, &mut random);
    let stale = fs::read(&index).unwrap();
    assert_searches_agree_with_a_full_read(&state, &mut random);

    fs::write(&index, &stale[..stale.len() / 2]).unwrap();
    assert_searches_agree_with_a_full_read(&state, &mut random);

    // A power cut takes the log's end, and other operations are written in its place.
    let bytes = fs::read(&log).unwrap();
    let file = File::options().write(true).open(&log).unwrap();
    file.write_all_at(&[&bytes[200_000..], &bytes[..200_000]].concat(), 0).unwrap();
    assert_searches_agree_with_a_full_read(&state, &mut random);

    trim(&state, &(0..2000).map(id).collect(), &HashSet::new()).unwrap();
    fs::write(&index, &stale).unwrap();
    assert_searches_agree_with_a_full_read(&state, &mut random);
}
