//! Parsing, with the keywords that are also the names of Spark's columns.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use datafusion::sql::sqlparser::{ast::Statement, dialect::GenericDialect, keywords::Keyword, parser::Parser};

use crate::{Error, Result};

pub fn parse(text: &str) -> Result<Statement> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let mut tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location().map_err(Error::usage)?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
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
            // Only a function's arguments can have a star.
            Keyword::STRUCT => {
                let inside = rest.iter().map(|token| &token.token).take_while(|token| **token != Token::RParen);
                inside
                    .clone()
                    .zip(inside.skip(1))
                    .any(|pair| matches!(pair, (Token::LParen | Token::Comma | Token::Period, Token::Mul)))
            }
            _ => false,
        };
        if is_name {
            word.keyword = Keyword::NoKeyword;
        }
    }
}
