//! Cuts a file into the texts of its cases.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::rc::Rc;

use bprop::{Result, ensure};

use super::within;

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// What Python's `json` writes for the floats that JSON lacks, and how the format spells them.
const BARE_FLOATS: [(&[u8], &[u8]); 3] =
    [(b"NaN", br#""nan""#), (b"Infinity", br#""inf""#), (b"-Infinity", br#""-inf""#)];

/// The JSON of one case.
pub struct Text {
    pub(super) json: Vec<u8>,
    pub(super) file: Rc<str>,
    /// The line of the file on which it starts.
    pub(super) line: usize,
    /// How many brackets are open at its end.
    open: isize,
}

impl Text {
    /// Adds a line, with its bare floats in quotes.
    fn append(&mut self, mut rest: &[u8]) {
        let (mut in_string, mut is_escaped) = (false, false);
        while let Some((&byte, after)) = rest.split_first() {
            match byte {
                _ if is_escaped => is_escaped = false,
                b'"' => in_string = !in_string,
                _ if in_string => is_escaped = byte == b'\\',
                b'{' | b'[' => self.open += 1,
                b'}' | b']' => self.open -= 1,
                b'N' | b'I' | b'-'
                    if let Some((bare, quoted)) = BARE_FLOATS.iter().find(|(bare, _)| rest.starts_with(bare)) =>
                {
                    self.json.extend_from_slice(quoted);
                    rest = &rest[bare.len()..];
                    continue;
                }
                _ => {}
            }
            self.json.push(byte);
            rest = after;
        }
    }
}

/// The cases of a file, read as they are needed.
pub struct Source {
    reader: Box<dyn BufRead>,
    name: Rc<str>,
    /// A `.json` file is one case, so that one mistake in it gives one error.
    holds_one_case: bool,
    lines_read: usize,
    /// A line that was read, and turned out to start the next case.
    pending: Option<Vec<u8>>,
    /// A case that was read before its turn.
    ahead: Option<Text>,
}

impl Source {
    /// Opens a file, or standard input for `-`.
    pub fn open(path: &Path) -> Result<Self> {
        if path == "-" {
            return Self::new("standard input", io::stdin().lock());
        }
        let name = path.to_string_lossy();
        Self::new(&name, BufReader::new(File::open(path).map_err(|error| within(&name, error))?))
    }

    /// Fails unless `reader` holds some text.
    pub fn new(name: &str, mut reader: impl BufRead + 'static) -> Result<Self> {
        let start = reader.fill_buf().map_err(|error| within(name, error))?;
        ensure!(
            !start.iter().take(8).any(|&byte| byte == 0),
            Value,
            "{name}: this is not UTF-8 text, as a case must be"
        );
        let holds_one_case = name.to_lowercase().ends_with(".json");
        let mut source = Self {
            reader: Box::new(reader),
            name: name.into(),
            holds_one_case,
            lines_read: 0,
            pending: None,
            ahead: None,
        };
        source.pending = source.next_line()?;
        ensure!(source.pending.is_some(), Value, "{name}: it is empty, and must hold at least one case");
        Ok(source)
    }

    /// This source, if it holds no more than one case.
    pub fn single(mut self) -> Result<Option<Self>> {
        self.ahead = self.next_text()?;
        Ok(self.next_line()?.is_none().then_some(self))
    }

    /// The next case. One that is left open goes on only into a line that is indented or starts with a key: in a
    /// file with a case on each line, a truncated line must not swallow the next.
    pub fn next_text(&mut self) -> Result<Option<Text>> {
        let Some(first) = self.next_line()? else { return Ok(self.ahead.take()) };
        let mut text = Text { json: Vec::new(), file: self.name.clone(), line: self.lines_read, open: 0 };
        text.append(&first);
        let is_whole = text.open == 0 && first.trim_ascii_start().starts_with(b"{");
        let takes_all = self.holds_one_case && !is_whole;
        let mut last_line = text.line;
        while (takes_all || text.open > 0)
            && let Some(line) = self.next_line()?
        {
            let goes_on = indent(&line) > indent(&first) || line.trim_ascii_start().starts_with(b"\"");
            if !(takes_all || goes_on || last_line > text.line) {
                self.pending = Some(line);
                break;
            }
            text.json.extend(std::iter::repeat_n(b'\n', self.lines_read - last_line));
            text.append(&line);
            last_line = self.lines_read;
        }
        Ok(Some(text))
    }

    /// The next line that is not blank, without its end.
    fn next_line(&mut self) -> Result<Option<Vec<u8>>> {
        let mut line = self.pending.take().unwrap_or_default();
        while line.is_empty() {
            if self.reader.read_until(b'\n', &mut line).map_err(|error| within(&self.name, error))? == 0 {
                return Ok(None);
            }
            self.lines_read += 1;
            if line.starts_with(BYTE_ORDER_MARK) {
                line.drain(..BYTE_ORDER_MARK.len());
            }
            line.truncate(line.trim_ascii_end().len());
        }
        Ok(Some(line))
    }
}

fn indent(line: &[u8]) -> usize {
    line.len() - line.trim_ascii_start().len()
}
