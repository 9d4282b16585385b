//! Merges commits without a working tree.

use std::collections::BTreeMap;

use bstr::ByteSlice as _;

use super::command::fields;
use super::{IndexEntry, ObjectId, RefName, RepoPath, Repository, TreeChange};
use crate::Result;

/// What merging two commits gives.
pub(crate) enum MergeResult {
    Tree(ObjectId),
    Conflicts(Vec<RepoPath>),
    /// Git would not try, and printed this.
    Refused(Vec<u8>),
}

impl Repository {
    pub(crate) fn merge_commits(&self, ours: &ObjectId, theirs: &ObjectId) -> Result<MergeResult> {
        let merge = self.command("merge-tree --write-tree -z --name-only --no-messages");
        let answer = merge.args([ours, theirs]).run()?;
        let mut fields = fields(&answer.stdout);
        Ok(match (answer.status.code(), fields.next()) {
            (Some(0), Some(tree)) => MergeResult::Tree(ObjectId::printed(tree)),
            (Some(1), Some(_)) => MergeResult::Conflicts(fields.map(RepoPath::recorded).collect()),
            _ => MergeResult::Refused(answer.stderr.clone()),
        })
    }

    /// The tree with plain markers, and the paths in conflict. `None` if there are none.
    pub(crate) fn conflicts(
        &self,
        ours: &ObjectId,
        theirs: &ObjectId,
    ) -> Result<Option<(ObjectId, Vec<RepoPath>)>> {
        let merge = self.command(
            "-c merge.conflictStyle=merge merge-tree --write-tree -z --name-only --no-messages",
        );
        let mut merge = merge.args([ours, theirs]);
        let answer = merge.run()?;
        let mut fields = fields(&answer.stdout);
        match (answer.status.code(), fields.next()) {
            (Some(0), _) => Ok(None),
            (Some(1), Some(tree)) => {
                Ok(Some((ObjectId::printed(tree), fields.map(RepoPath::recorded).collect())))
            }
            _ => Err(merge.failure(answer.stderr.clone()).into()),
        }
    }

    /// Merges into `ours` the change from the commit `base` to the commit `theirs`.
    pub(crate) fn merge_change(
        &self,
        ours: &ObjectId,
        [base, theirs]: [&ObjectId; 2],
    ) -> Result<MergeResult> {
        // Before Git 2.40 `merge-tree` takes no base, so `theirs` becomes a child of it.
        self.merge_commits(ours, &self.stand_in(theirs, &[base])?)
    }

    /// A commit with the files of `commit` and other parents, which is only good for merging.
    pub(crate) fn stand_in(&self, commit: &ObjectId, parents: &[&ObjectId]) -> Result<ObjectId> {
        let parents = parents.iter().flat_map(|parent| ["-p", parent.as_str()]);
        let child = self
            .command("-c user.name=Interlock -c user.email=- commit-tree --no-gpg-sign -m change")
            .args(parents);
        Ok(ObjectId::printed(&child.arg(format!("{commit}^{{tree}}")).output()?))
    }

    /// Adds the notes of the commit `theirs` to those of the ref `name`. False if Git would not.
    pub(crate) fn merge_notes(&self, name: &RefName, theirs: &ObjectId) -> Result<bool> {
        let merge = self.command("notes --ref").arg(name).args(["merge", "--quiet", "-s", "union"]);
        Ok(merge.arg(theirs).in_own_group().try_output()?.is_some())
    }

    /// The tree with our lines and then theirs, if every conflict is two insertions at one place.
    pub(crate) fn merge_insertions(
        &self,
        ours: &ObjectId,
        theirs: &ObjectId,
    ) -> Result<Option<ObjectId>> {
        let merge = self.command("-c merge.conflictStyle=diff3 merge-tree --write-tree -z");
        let answer = merge.args([ours, theirs]).run()?.stdout;
        let (files, messages) = answer.split_once_str("\0\0").unwrap_or_default();
        let mut files = fields(files);
        let Some(tree) = files.next().map(ObjectId::printed) else { return Ok(None) };
        let mut stages: BTreeMap<&[u8], usize> = BTreeMap::new();
        for (facts, path) in files.filter_map(|line| line.split_once_str("\t")) {
            *stages.entry(path).or_default() += usize::from(facts.starts_with(b"100"));
        }
        if stages.values().any(|&count| count != 3) || !are_all_of_content(messages) {
            return Ok(None);
        }
        let entries = self.entries_of(tree.as_str(), &Vec::from_iter(stages.keys().copied()))?;
        let (blobs, mut changes) = (self.blobs(entries.values())?, Vec::new());
        for (path, entry) in &entries {
            let Some(mut file) = blobs.file(Some(entry)) else { return Ok(None) };
            let Some(both) = keep_both(&file.bytes, [ours, theirs]) else { return Ok(None) };
            file.bytes = both;
            let new: Option<IndexEntry> = self.store_one(Some(&file))?;
            changes.push(TreeChange { path: path.clone(), old: None, new });
        }
        (changes.len() == stages.len()).then(|| self.write_tree(Some(&tree), &changes)).transpose()
    }
}

/// Each message is a number of paths, those paths, a type that is never translated, and a text.
fn are_all_of_content(messages: &[u8]) -> bool {
    let mut fields = fields(messages);
    while let Some(count) = fields.next().and_then(|count| count.to_str().ok()?.parse().ok()) {
        let kind = fields.nth(count).unwrap_or_default();
        if kind.starts_with(b"CONFLICT") && kind != b"CONFLICT (contents)" {
            return false;
        }
        fields.next();
    }
    true
}

/// Drops the markers, which bear the ids of the two sides. `None` if a conflict has lines in its base.
fn keep_both(marked: &[u8], [ours, theirs]: [&ObjectId; 2]) -> Option<Vec<u8>> {
    let label = |line: &'_ [u8], sign: u8| {
        let length = line.iter().take_while(|&&byte| byte == sign).count();
        (length >= 7).then(|| line[length..].trim_ascii().to_vec())
    };
    let has =
        |line, sign, id: &ObjectId| label(line, sign).is_some_and(|it| it.starts_with(id.as_ref()));
    let (mut lines, mut both, mut is_in_ours) = (marked.lines_with_terminator(), Vec::new(), false);
    while let Some(line) = lines.next() {
        if has(line, b'<', ours) {
            is_in_ours = true;
        } else if is_in_ours && label(line, b'|').is_some() {
            lines.next().and_then(|next| label(next, b'=')).filter(Vec::is_empty)?;
            is_in_ours = false;
        } else if !has(line, b'>', theirs) {
            both.extend_from_slice(line);
        }
    }
    (!is_in_ours && both.len() < marked.len()).then_some(both)
}
