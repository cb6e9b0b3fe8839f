//! Parsing, with the keywords that are also the names of Spark's columns.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use datafusion::sql::sqlparser::{ast::Statement, dialect::GenericDialect, keywords::Keyword, parser::Parser};

use crate::{Error, Result};

/// Each operator in a row nests the tree one deeper, which the parser's own limit does not count.
const LONGEST_CHAIN: usize = 256;

pub fn parse(text: &str) -> Result<Statement> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let mut tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location().map_err(Error::usage)?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    check_chains(&tokens)?;
    free_names(&mut tokens);
    let statements = Parser::new(&GenericDialect).with_tokens_with_locations(tokens).parse_statements();
    let mut statements = statements.map_err(Error::usage)?;
    statements.pop().filter(|_| statements.is_empty()).ok_or_else(|| Error::usage("the SQL must be exactly one query"))
}

fn free_names(tokens: &mut [TokenWithSpan]) {
    let (mut open_cases, mut follows_dot) = (0, false);
    for index in 0..tokens.len() {
        let (current, rest) = tokens[index..].split_at_mut(1);
        let ahead = |steps: usize| rest.get(steps).map_or(&Token::EOF, |token| &token.token);
        let is_member = std::mem::replace(&mut follows_dot, current[0].token == Token::Period);
        let Token::Word(word) = &mut current[0].token else { continue };
        let is_name = match word.keyword {
            _ if is_member => true,
            Keyword::OFFSET => !matches!(ahead(0), Token::Number(..)),
            Keyword::WINDOW => {
                !matches!(ahead(1), Token::Word(next) if next.keyword == Keyword::AS && *ahead(2) == Token::LParen)
            }
            Keyword::CASE => {
                open_cases += 1;
                false
            }
            Keyword::END if open_cases > 0 => {
                open_cases -= 1;
                false
            }
            Keyword::END => true,
            Keyword::STRUCT => {
                quote_stars(rest);
                false
            }
            _ => false,
        };
        if is_name {
            word.keyword = Keyword::NoKeyword;
        }
    }
}

/// The parser allows no star among a struct's own arguments, so each becomes a column of that name.
fn quote_stars(arguments: &mut [TokenWithSpan]) {
    let mut depth = 0;
    for index in 0..arguments.len() {
        depth +=
            i32::from(arguments[index].token == Token::LParen) - i32::from(arguments[index].token == Token::RParen);
        if depth <= 0 {
            return;
        }
        if let [before, star, ..] = &mut arguments[index..]
            && depth == 1
            && matches!((&before.token, &star.token), (Token::LParen | Token::Comma | Token::Period, Token::Mul))
        {
            star.token = Token::make_word("*", Some('"'));
        }
    }
}

fn check_chains(tokens: &[TokenWithSpan]) -> Result<()> {
    // The operators so far at this level of brackets, and at each around it. Set operators add up over the whole text.
    let (mut here, mut around, mut sets) = (0, vec![0], 0);
    for token in tokens {
        match &token.token {
            Token::LParen => around.push(around.last().unwrap_or(&0) + std::mem::take(&mut here)),
            Token::RParen => here = around.pop().unwrap_or(0) - around.last().unwrap_or(&0),
            Token::Comma => here = 0,
            Token::Word(word) => match word.keyword {
                Keyword::WHEN => here = 0,
                Keyword::AND | Keyword::OR | Keyword::JOIN => here += 1,
                Keyword::UNION | Keyword::INTERSECT | Keyword::EXCEPT => (here, sets) = (0, sets + 1),
                _ => {}
            },
            Token::Plus
            | Token::Minus
            | Token::Mul
            | Token::Div
            | Token::Mod
            | Token::StringConcat
            | Token::DoubleColon => here += 1,
            _ => {}
        }
        if here + around.last().unwrap_or(&0) + sets > LONGEST_CHAIN {
            return Err(Error::usage(format!(
                "the SQL has over {LONGEST_CHAIN} operators in a row: use IN, or a join to a table"
            )));
        }
    }
    Ok(())
}
