use super::*;
use crate::repo::version::REGULAR;

struct Store {
    state: State,
    _folder: tempfile::TempDir,
}

impl Store {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { state: State::in_git_dir(folder.path()), _folder: folder }
    }

    fn save(&self, bytes: &[u8]) -> Hash {
        let mut batch = Batch::new(&self.state);
        let version = batch.add(b"file", bytes, bytes.len() as u64, REGULAR).unwrap();
        batch.commit().unwrap();
        version.hash
    }

    fn bytes(&self) -> u64 {
        list(&self.state).unwrap().values().map(|stored| stored.bytes).sum()
    }

    fn base_of(&self, hash: &Hash) -> Option<Hash> {
        list(&self.state).unwrap()[hash].base
    }
}

fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

#[test]
fn a_version_costs_about_what_has_changed() {
    let (store, mut bytes) = (Store::new(), noise(0, 1 << 20));
    let mut saved = Vec::new();
    for turn in 0..20 {
        let place = turn * 50_000;
        bytes.splice(place..place + 90, noise(turn as u64 + 1, 100));
        saved.push((store.save(&bytes), bytes.clone()));
    }
    assert!(store.bytes() < (1 << 20) + 50_000, "{}", store.bytes());
    for (hash, bytes) in saved {
        assert!(read(&store.state, &hash).unwrap() == bytes);
    }
}

#[test]
fn a_file_that_has_drifted_gets_a_new_base() {
    let store = Store::new();
    let mut bytes = noise(0, 100_000);
    let first = store.save(&bytes);
    let bases: Vec<_> = (1..10)
        .map(|turn| {
            bytes[turn * 10_000..][..10_000].copy_from_slice(&noise(turn as u64, 10_000));
            store.base_of(&store.save(&bytes))
        })
        .collect();
    assert_eq!(bases[0], Some(first));
    assert!(bases[8].is_some_and(|base| base != first && store.base_of(&base).is_none()));
}

#[test]
fn damage_to_any_form_is_reported_and_repaired() {
    let (base, small) = (noise(1, 20_000), noise(2, 100));
    let delta = [&base[..], b"more"].concat();
    let damages: [fn(&mut Vec<u8>); 3] =
        [Vec::clear, |file| _ = file.pop(), |file| *file.iter_mut().nth_back(2).unwrap() ^= 1];
    for (damaged, lost) in [(&small, &small), (&base, &base), (&base, &delta), (&delta, &delta)] {
        for damage in damages {
            let store = Store::new();
            [&small, &base, &delta].into_iter().for_each(|bytes| _ = store.save(bytes));
            let file = find(&store.state, blake3::hash(damaged).as_bytes()).unwrap();
            let mut stored = fs::read(&file).unwrap();
            damage(&mut stored);
            fs::write(&file, stored).unwrap();

            let hash = blake3::hash(lost).into();
            assert!(read(&store.state, &hash).unwrap_err().to_string().ends_with("is damaged"));
            store.save(lost);
            assert!(read(&store.state, &hash).unwrap() == *lost);
        }
    }
}

#[test]
fn a_damaged_base_gets_no_new_delta() {
    let (store, base) = (Store::new(), noise(1, 20_000));
    let file = find(&store.state, &store.save(&base)).unwrap();
    let mut stored = fs::read(&file).unwrap();
    stored[10_000] ^= 1;
    fs::write(file, stored).unwrap();
    assert_eq!(store.base_of(&store.save(&[&base[..], b"more"].concat())), None);
}

#[test]
fn a_late_delta_does_not_replace_a_base() {
    let (store, first) = (Store::new(), noise(1, 20_000));
    store.save(&first);
    let (second, mut late) = ([&first[..], b"2"].concat(), Batch::new(&store.state));
    late.add_bytes(b"file", &second, REGULAR).unwrap();

    let third = [&second[..], b"3"].concat();
    for bytes in [&second, &third] {
        let mut batch = Batch::new(&store.state);
        batch.add_bytes(b"another file", bytes, REGULAR).unwrap();
        batch.commit().unwrap();
    }
    late.commit().unwrap();
    let hash = blake3::hash(&third).into();
    assert_eq!(store.base_of(&hash), Some(blake3::hash(&second).into()));
    assert!(read(&store.state, &hash).unwrap() == third);
}
