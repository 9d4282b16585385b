//! A shell script as a flat list of what it runs, from tree-sitter's grammar for Bash.
//!
//! Both sides of a condition are listed, and the body of a loop or a function once.

use tree_sitter::{Node, Parser};

/// A larger script is not read, and neither is what is nested more deeply.
const LONGEST: usize = 1 << 20;
const DEEPEST: usize = 200;

#[derive(Default)]
pub(crate) struct Parsed {
    pub(crate) items: Vec<Item>,
    /// Whether a part of it could not be read.
    pub(crate) has_gaps: bool,
    pub(crate) has_background: bool,
}

pub(crate) enum Item {
    Command(Simple),
    /// Output goes to this file.
    Redirect(Word),
    /// A variable gets this value, or each of these in turn.
    Assign(Vec<u8>, Vec<Word>),
    Function(Vec<u8>),
    /// A subshell begins, whose `cd` ends with it.
    Enter,
    Leave,
}

pub(crate) struct Simple {
    pub(crate) words: Vec<Word>,
    /// Its here-document.
    pub(crate) input: Option<Vec<u8>>,
    pub(crate) output: Output,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Output {
    Shown,
    Piped,
    Redirected,
}

pub(crate) struct Word(pub(crate) Vec<Part>);

pub(crate) enum Part {
    /// Its wildcards and braces count.
    Bare(Vec<u8>),
    Quoted(Vec<u8>),
    Variable(Vec<u8>),
    /// Only running the script can tell.
    Unknown,
}

impl Word {
    /// Without its quotes, and with a `$` for each expansion.
    pub(crate) fn text(&self) -> Vec<u8> {
        let text = self.0.iter().flat_map(|part| match part {
            Part::Bare(text) | Part::Quoted(text) => &text[..],
            Part::Variable(_) | Part::Unknown => b"$",
        });
        text.copied().collect()
    }
}

pub(crate) fn parse(script: &[u8]) -> Parsed {
    let mut parser = Parser::new();
    let is_ready = parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_ok();
    let tree = (is_ready && script.len() <= LONGEST).then(|| parser.parse(script, None)).flatten();
    let Some(tree) = tree else { return Parsed { has_gaps: true, ..Parsed::default() } };
    let parsed = Parsed { has_gaps: tree.root_node().has_error(), ..Parsed::default() };
    let mut reader = Reader { script, parsed, depth: 0 };
    reader.statement(tree.root_node(), Output::Shown);
    reader.parsed
}

struct Reader<'a> {
    script: &'a [u8],
    parsed: Parsed,
    depth: usize,
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.children(&mut node.walk()).collect()
}

fn fields<'t>(node: Node<'t>, name: &str) -> Vec<Node<'t>> {
    node.children_by_field_name(name, &mut node.walk()).collect()
}

impl<'a> Reader<'a> {
    fn text(&self, node: Node<'_>) -> &'a [u8] {
        &self.script[node.byte_range()]
    }

    fn field(&self, node: Node<'_>, name: &str) -> &'a [u8] {
        node.child_by_field_name(name).map_or(&[], |field| self.text(field))
    }

    fn statement(&mut self, node: Node<'_>, output: Output) {
        if self.depth == DEEPEST {
            self.parsed.has_gaps = true;
            return;
        }
        self.depth += 1;
        match node.kind() {
            "&" => self.parsed.has_background = true,
            "command" | "redirected_statement" => self.command(node, output),
            "file_redirect" | "heredoc_redirect" | "herestring_redirect" => self.redirect(node),
            "list" | "pipeline" => {
                // The grammar leans left, so a long chain is taken apart here and not by recursion.
                let (mut stages, kind) = (children(node), node.kind());
                while let Some(&first) = stages.first().filter(|first| first.kind() == kind) {
                    stages.splice(..1, children(first));
                }
                let early = if kind == "list" { Output::Shown } else { Output::Piped };
                let last = stages.pop();
                stages.into_iter().for_each(|stage| self.statement(stage, early));
                last.into_iter().for_each(|last| self.statement(last, output));
            }
            "subshell" | "command_substitution" | "process_substitution" => {
                let output = if node.kind() == "subshell" { output } else { Output::Redirected };
                self.parsed.items.push(Item::Enter);
                children(node).into_iter().for_each(|child| self.statement(child, output));
                self.parsed.items.push(Item::Leave);
            }
            "variable_assignment" | "for_statement" => {
                let name = [self.field(node, "name"), self.field(node, "variable")].concat();
                let values = fields(node, "value").into_iter().map(|one| self.word(one)).collect();
                self.parsed.items.push(Item::Assign(name, values));
                fields(node, "body").into_iter().for_each(|body| self.statement(body, output));
            }
            kind => {
                if kind == "function_definition" {
                    self.parsed.items.push(Item::Function(self.field(node, "name").into()));
                }
                children(node).into_iter().for_each(|child| self.statement(child, output));
            }
        }
        self.depth -= 1;
    }

    fn command(&mut self, node: Node<'_>, output: Output) {
        let mut redirects = fields(node, "redirect");
        let after_heredoc: Vec<Node<'_>> = redirects.iter().copied().flat_map(children).collect();
        let takes_output = |redirect: &Node<'_>| {
            self.is_output(*redirect) && matches!(self.field(*redirect, "descriptor"), b"" | b"1")
        };
        let output = match () {
            () if redirects.iter().chain(&after_heredoc).any(takes_output) => Output::Redirected,
            () if after_heredoc.iter().any(|next| next.kind() == "pipeline") => Output::Piped,
            () => output,
        };
        fields(node, "body").into_iter().for_each(|body| self.statement(body, output));
        let name = fields(node, "name").into_iter().flat_map(children);
        let words = name.chain(fields(node, "argument")).map(|word| self.word(word));
        let words: Vec<Word> = words.collect();
        // They come after the words, which do not see them.
        for setting in children(node).into_iter().filter(|one| one.kind() == "variable_assignment")
        {
            self.statement(setting, output);
        }
        if !words.is_empty() {
            self.parsed.items.push(Item::Command(Simple { words, input: None, output }));
        }
        // The grammar gives this one no field after a loop.
        let unnamed = children(node).into_iter().filter(|one| one.kind() == "herestring_redirect");
        redirects.extend(unnamed.filter(|one| !fields(node, "redirect").contains(one)));
        redirects.into_iter().for_each(|redirect| self.redirect(redirect));
    }

    /// Whether it sends output to a file, as against another descriptor.
    fn is_output(&self, redirect: Node<'_>) -> bool {
        let target = self.field(redirect, "destination");
        let is_operator = |one: &Node<'_>| match one.kind() {
            ">&" => !target.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-'),
            kind => matches!(kind, ">" | ">>" | ">|" | "&>" | "&>>"),
        };
        redirect.kind() == "file_redirect" && children(redirect).iter().any(is_operator)
    }

    fn redirect(&mut self, node: Node<'_>) {
        let command = self.parsed.items.iter().rposition(|item| matches!(item, Item::Command(_)));
        // The grammar hangs the arguments that follow a redirection on that.
        let words = fields(node, "destination").into_iter().chain(fields(node, "argument"));
        let mut words: Vec<Word> = words.map(|word| self.word(word)).collect();
        if node.kind() == "file_redirect" && !words.is_empty() {
            let target = Some(words.remove(0)).filter(|_| self.is_output(node));
            self.parsed.items.extend(target.map(Item::Redirect));
        }
        let mut input = None;
        for child in children(node).into_iter().filter(|_| node.kind() != "file_redirect") {
            match child.kind() {
                "heredoc_body" => input = Some(self.text(child).to_vec()),
                _ if node.kind() == "herestring_redirect" && child.is_named() => {
                    input = Some(self.word(child).text());
                    continue;
                }
                _ => {}
            }
            self.statement(child, Output::Shown);
        }
        if let Some(Item::Command(command)) = command.map(|at| &mut self.parsed.items[at]) {
            command.words.append(&mut words);
            command.input = input.or(command.input.take());
        }
    }

    fn word(&mut self, node: Node<'_>) -> Word {
        let (text, mut parts) = (self.text(node), Vec::new());
        let inner = text.get(1..text.len().saturating_sub(1)).unwrap_or_default();
        match (node.kind(), &children(node)[..]) {
            ("word" | "number" | "brace_expression", _) => unescape(text, false, &mut parts),
            ("raw_string", _) => parts.push(Part::Quoted(inner.into())),
            ("concatenation", pieces) => {
                pieces.iter().for_each(|&piece| parts.append(&mut self.word(piece).0));
            }
            ("string", pieces) if text.len() > 1 => {
                let (mut done, end) = (node.start_byte() + 1, node.end_byte() - 1);
                for &piece in
                    pieces.iter().filter(|one| one.is_named() && one.kind() != "string_content")
                {
                    unescape(
                        self.script.get(done..piece.start_byte()).unwrap_or_default(),
                        true,
                        &mut parts,
                    );
                    parts.append(&mut self.word(piece).0);
                    done = piece.end_byte();
                }
                unescape(self.script.get(done..end).unwrap_or_default(), true, &mut parts);
            }
            ("simple_expansion", &[_, name]) | ("expansion", &[_, name, _]) => {
                parts.push(Part::Variable(self.text(name).into()));
            }
            _ => {
                self.statement(node, Output::Redirected);
                parts.push(Part::Unknown);
            }
        }
        Word(parts)
    }
}

fn unescape(mut text: &[u8], is_quoted: bool, parts: &mut Vec<Part>) {
    let part = if is_quoted { Part::Quoted } else { Part::Bare };
    while let Some((plain, [_, escaped, rest @ ..])) =
        memchr::memchr(b'\\', text).map(|at| text.split_at(at))
    {
        let escaped = match escaped {
            b'\n' => Vec::new(),
            _ if is_quoted && !b"\\\"$`".contains(escaped) => vec![b'\\', *escaped],
            _ => vec![*escaped],
        };
        parts.extend([part(plain.into()), Part::Quoted(escaped)]);
        text = rest;
    }
    parts.push(part(text.into()));
}
