//! Compose's dialect of `.env` files. General dotenv readers refuse its unquoted spaces, and read the real environment.

use std::path::Path;

use super::{allowance::Allowance, interpolate::expand};
use crate::{Error, Result, images::Variables};

/// The variables that a file sets. A value may use those before it, though `outer` ones win.
pub fn parse(text: &str, path: &Path, outer: &Variables, allowance: &mut Allowance) -> Result<Variables> {
    allowance.spend(text.len()).map_err(|problem| Error::File { path: path.into(), line: None, problem })?;
    let (mut known, mut own) = (outer.clone(), Variables::new());
    let mut lines = text.lines().zip(1..);
    while let Some((line, number)) = lines.next() {
        let error = |problem: &str| Error::File { path: path.into(), line: Some(number), problem: problem.to_owned() };
        let line = line.trim_start();
        if line.trim_end().contains('\r') {
            return Err(error("a line ends with CR alone; save the file with LF or CRLF"));
        }
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let line = line.strip_prefix("export ").unwrap_or(line);
        let (name, rest) = line.split_once(['=', ':']).map_or((line, None), |(name, rest)| (name, Some(rest)));
        let name = name.trim();
        if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_.-[]".contains(c)) {
            return Err(error("expected NAME=value"));
        }
        let value = match rest.map(|rest| (rest, rest.trim_start().chars().next())) {
            // A bare name is passed through from outside.
            None => outer.get(name).cloned().map(Ok),
            Some((rest, Some(quote @ ('"' | '\'')))) => {
                let following = std::iter::once(&rest.trim_start()[1..]).chain(lines.by_ref().map(|(line, _)| line));
                let inside = quoted(following, quote).ok_or_else(|| error("the quote is never closed"))?;
                Some(if quote == '"' { expand(&inside, &known, &mut Vec::new()) } else { Ok(inside) })
            }
            Some((rest, _)) => {
                let end = [" #", "\t#"].iter().filter_map(|comment| rest.find(comment)).min().unwrap_or(rest.len());
                Some(expand(rest[..end].trim(), &known, &mut Vec::new()))
            }
        };
        if let Some(value) = value.transpose().map_err(|problem| error(&problem))? {
            allowance.spend(2 * value.len()).map_err(|problem| error(&problem))?;
            known.insert(name.to_owned(), outer.get(name).unwrap_or(&value).clone());
            own.insert(name.to_owned(), value);
        }
    }
    Ok(own)
}

/// The text up to the closing quote, which may be on a later line.
fn quoted<'a>(lines: impl Iterator<Item = &'a str>, quote: char) -> Option<String> {
    let mut inside = String::new();
    for line in lines {
        let mut chars = line.chars().peekable();
        while let Some(c) = chars.next() {
            match (c, chars.next_if(|next| c == '\\' && (*next == quote || (quote == '"' && "nrt\\$".contains(*next)))))
            {
                (_, Some('n')) => inside.push('\n'),
                (_, Some('r')) => inside.push('\r'),
                (_, Some('t')) => inside.push('\t'),
                (_, Some('$')) => inside.push_str("$$"),
                (_, Some(escaped)) => inside.push(escaped),
                (c, None) if c == quote => return Some(inside),
                (c, None) => inside.push(c),
            }
        }
        inside.push('\n');
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_read_as_compose_reads_them() {
        let text = "# note\r\n\r\nexport A = one two # note\r\nB: 'x $A' # note\nC=\"$A\\t\\\"\\$A\nmore\"\nD=a#b\nE=\nOUTER\nMISSING\nF=${D}";
        let read = parse(
            text,
            Path::new(".env"),
            &Variables::from([("OUTER".into(), "o".into()), ("D".into(), "wins".into())]),
            &mut Allowance::default(),
        )
        .unwrap();
        assert_eq!(
            read.values().collect::<Vec<_>>(),
            ["one two", "x $A", "one two\t\"$A\nmore", "a#b", "", "wins", "o"]
        );
        for (bad, problem) in [
            ("# a\rB=1", "line 1: a line ends with CR"),
            ("A=1\nB='open", "line 2: the quote"),
            ("two words=1", "line 1: expected NAME"),
        ] {
            let error = parse(bad, Path::new(".env"), &Variables::new(), &mut Allowance::default()).unwrap_err();
            assert!(error.to_string().contains(problem));
        }
    }
}
