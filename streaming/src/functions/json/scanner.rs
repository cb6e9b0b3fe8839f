//! JSON's syntax, with what Spark also accepts: single quotes, and `NaN` and `Infinity` as numbers.

use crate::functions::numbers;

/// Bounds the stack. It is Jackson's limit.
const DEEPEST: usize = 1000;

/// The text is not JSON.
pub struct Syntax;

pub type Result<T> = std::result::Result<T, Syntax>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    Integer,
    Fraction,
    NotFinite,
    Text,
    /// A string with escapes, which [`Scanner::spell_out`] has until the next token or key.
    Escaped,
    Object,
    Array,
}

/// A value with its spelling, or the opening of one. Unlike an enum with data, a pair stays in registers.
pub type Token<'a> = (Kind, &'a str);

pub struct Scanner<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
    unescaped: String,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0, depth: 0, unescaped: String::new() }
    }

    /// The next byte that is not white space.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    fn eat(&mut self, sign: u8) -> bool {
        let is_there = self.peek() == Some(sign);
        self.at += usize::from(is_there);
        is_there
    }

    /// Whether the object or array that ends with `close` has another item.
    #[inline(always)]
    pub fn has_item(&mut self, close: u8, is_first: &mut bool) -> Result<bool> {
        if self.eat(close) {
            self.depth -= 1;
            return Ok(false);
        }
        if std::mem::take(is_first) || self.eat(b',') { Ok(true) } else { Err(Syntax) }
    }

    /// Takes a key and its colon, if it is `name` written in the usual way. `name` has no quote or backslash.
    #[inline(always)]
    pub fn eat_key(&mut self, name: &str) -> bool {
        let is_there = self.peek() == Some(b'"')
            && (self.text.as_bytes().get(self.at + 1..self.at + name.len() + 3))
                .is_some_and(|key| key.ends_with(b"\":") && is_same(&key[..name.len()], name.as_bytes()));
        self.at += if is_there { name.len() + 3 } else { 0 };
        is_there
    }

    /// A key and its colon.
    #[inline]
    pub fn key(&mut self) -> Result<&str> {
        let quote = self.peek().filter(|byte| matches!(byte, b'"' | b'\'')).ok_or(Syntax)?;
        let key = self.string(quote)?;
        if self.eat(b':') { Ok(key.unwrap_or(&self.unescaped)) } else { Err(Syntax) }
    }

    #[inline(always)]
    pub fn token(&mut self) -> Result<Token<'a>> {
        match self.peek().ok_or(Syntax)? {
            quote @ (b'"' | b'\'') => Ok(self.string(quote)?.map_or((Kind::Escaped, ""), |text| (Kind::Text, text))),
            b'0'..=b'9' => self.number(),
            b'-' if self.text.as_bytes().get(self.at + 1).is_some_and(u8::is_ascii_digit) => self.number(),
            open @ (b'{' | b'[') if self.depth < DEEPEST => {
                (self.at, self.depth) = (self.at + 1, self.depth + 1);
                Ok((if open == b'{' { Kind::Object } else { Kind::Array }, ""))
            }
            _ => {
                let word = self.word();
                Ok((kind_of_word(word).ok_or(Syntax)?, word))
            }
        }
    }

    /// The last token, with [`Kind::Text`] in place of [`Kind::Escaped`].
    #[inline(always)]
    pub fn spell_out<'b>(&'b self, token: Token<'b>) -> Token<'b> {
        if token.0 == Kind::Escaped { (Kind::Text, &self.unescaped) } else { token }
    }

    /// Passes over the rest of the value that a token began.
    #[inline(always)]
    pub fn skip(&mut self, kind: Kind) -> Result<()> {
        if matches!(kind, Kind::Object | Kind::Array) { self.skip_items(kind == Kind::Object) } else { Ok(()) }
    }

    fn skip_items(&mut self, is_object: bool) -> Result<()> {
        let mut is_first = true;
        while self.has_item(if is_object { b'}' } else { b']' }, &mut is_first)? {
            if is_object {
                self.key()?;
            }
            let (inner, _) = self.token()?;
            self.skip(inner)?;
        }
        Ok(())
    }

    fn word(&mut self) -> &'a str {
        let rest = &self.text[self.at..];
        let length =
            rest.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-')).count();
        self.at += length;
        &rest[..length]
    }

    #[inline(always)]
    fn digits(&mut self) -> Result<usize> {
        let count = self.text.as_bytes()[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        if count == 0 { Err(Syntax) } else { Ok(count) }
    }

    #[inline(always)]
    fn step_over(&mut self, signs: &[u8]) -> bool {
        let is_there = self.text.as_bytes().get(self.at).is_some_and(|byte| signs.contains(byte));
        self.at += usize::from(is_there);
        is_there
    }

    #[inline(always)]
    fn number(&mut self) -> Result<Token<'a>> {
        let start = self.at;
        self.step_over(b"-");
        let has_leading_zero = self.text.as_bytes()[self.at] == b'0';
        if self.digits()? > 1 && has_leading_zero {
            return Err(Syntax);
        }
        let whole_end = self.at;
        if self.step_over(b".") {
            self.digits()?;
        }
        if self.step_over(b"eE") {
            self.step_over(b"+-");
            self.digits()?;
        }
        let text = &self.text[start..self.at];
        Ok(match text {
            "-0" => (Kind::Integer, "0"),
            _ if self.at == whole_end => (Kind::Integer, text),
            _ => (Kind::Fraction, text),
        })
    }

    /// `None` if it has escapes, and is in `unescaped`.
    #[inline(always)]
    fn string(&mut self, quote: u8) -> Result<Option<&'a str>> {
        self.at += 1;
        let (plain, is_last) = self.plain_run(quote)?;
        if is_last { Ok(Some(plain)) } else { self.unescape(plain, quote).map(|()| None) }
    }

    /// The text up to the closing quote, which gives `true`, or up to a backslash.
    #[inline(always)]
    fn plain_run(&mut self, quote: u8) -> Result<(&'a str, bool)> {
        let (start, bytes) = (self.at, self.text.as_bytes());
        let end = start + first_special(&bytes[start..], quote).ok_or(Syntax)?;
        self.at = end + 1;
        if bytes[end] < b' ' { Err(Syntax) } else { Ok((&self.text[start..end], bytes[end] == quote)) }
    }

    #[cold]
    fn unescape(&mut self, start: &str, quote: u8) -> Result<()> {
        let mut text = std::mem::take(&mut self.unescaped);
        start.clone_into(&mut text);
        loop {
            let letter = *self.text.as_bytes().get(self.at).ok_or(Syntax)?;
            self.at += 1;
            match letter {
                b'"' | b'\'' | b'\\' | b'/' => text.push(letter.into()),
                b'n' => text.push('\n'),
                b'r' => text.push('\r'),
                b't' => text.push('\t'),
                b'b' => text.push('\u{8}'),
                b'f' => text.push('\u{c}'),
                b'u' => {
                    let mut units = vec![self.code_unit()?];
                    while self.text[self.at..].starts_with("\\u") {
                        self.at += 2;
                        units.push(self.code_unit()?);
                    }
                    // Java writes half of a surrogate pair as a question mark.
                    text.extend(char::decode_utf16(units).map(|decoded| decoded.unwrap_or('?')));
                }
                _ => return Err(Syntax),
            }
            let (plain, is_last) = self.plain_run(quote)?;
            text.push_str(plain);
            if is_last {
                self.unescaped = text;
                return Ok(());
            }
        }
    }

    fn code_unit(&mut self) -> Result<u16> {
        let digits = self.text.get(self.at..self.at + 4).filter(|digits| !digits.starts_with('+')).ok_or(Syntax)?;
        self.at += 4;
        u16::from_str_radix(digits, 16).map_err(|_| Syntax)
    }
}

fn kind_of_word(word: &str) -> Option<Kind> {
    match word {
        "null" => Some(Kind::Null),
        "true" | "false" => Some(Kind::Boolean),
        _ => numbers::not_finite(word).map(|_| Kind::NotFinite),
    }
}

/// For slices of one length. Keys are short, and a call of `memcmp` would cost more than the comparing.
#[inline(always)]
fn is_same(a: &[u8], b: &[u8]) -> bool {
    match (a.first_chunk::<8>().zip(a.last_chunk::<8>()), b.first_chunk::<8>().zip(b.last_chunk::<8>())) {
        (Some(a_ends), Some(b_ends)) => a_ends == b_ends && (a.len() <= 16 || a == b),
        _ => a.iter().zip(b).all(|(a, b)| a == b),
    }
}

/// Where the first quote, backslash or control character is. It looks at eight bytes at a time.
#[inline(always)]
fn first_special(bytes: &[u8], quote: u8) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // Borrows can set marks above a true one, and never below it.
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7);
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let marks = equal(word, quote) | equal(word, b'\\') | below(word, b' ');
        if marks != 0 {
            return Some(index * 8 + marks.trailing_zeros() as usize / 8);
        }
    }
    Some(words.len() * 8 + tail.iter().position(|byte| *byte == quote || *byte == b'\\' || *byte < b' ')?)
}
