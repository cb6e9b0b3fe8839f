//! Finding columns and their fields in any letter case.

use std::ops::ControlFlow;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Column, DFSchema, DFSchemaRef};
use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::sql::sqlparser::ast::{
    self, AccessExpr, Expr, Ident, JoinConstraint, JoinOperator, ObjectName, ObjectNamePart, Subscript, TableWithJoins,
    VisitMut, VisitorMut,
};

use crate::types::{find_by_name, find_field};
use crate::{Error, Result, error::suggestion};

/// A column, or a field inside one, in its own spelling.
pub struct Path {
    pub column: Column,
    /// How many of the parts that were written name its table.
    table_parts: usize,
    pub fields: Vec<String>,
    pub data_type: DataType,
}

impl Path {
    /// `None` if there is no such column. A struct that lacks the field is an error.
    pub fn find(parts: &[&str], schema: &DFSchema) -> Result<Option<Self>> {
        for table_parts in (0..parts.len().min(4)).rev() {
            let table = table_parts.checked_sub(1).map(|last| parts[last].to_lowercase());
            let columns: Vec<_> = (schema.iter())
                .filter(|(of, _)| table.is_none() || of.map(|of| of.table().to_lowercase()) == table)
                .collect();
            let Some(&(of, field)) = find_by_name(&columns, parts[table_parts], |(_, field)| field.name()) else {
                continue;
            };
            let (mut fields, mut data_type) = (Vec::new(), field.data_type());
            for (index, part) in parts.iter().enumerate().skip(table_parts + 1) {
                let DataType::Struct(members) = data_type else { break };
                let Some((_, member)) = find_field(members, part) else {
                    let hint = suggestion(part, members.iter().map(|member| member.name()));
                    return Err(Error::usage(format!("`{}` has no field `{part}`{hint}", parts[..index].join("."))));
                };
                fields.push(member.name().clone());
                data_type = member.data_type();
            }
            let column = Column::from((of, field));
            return Ok(Some(Self { column, table_parts, fields, data_type: data_type.clone() }));
        }
        Ok(None)
    }

    /// As [`find`](Self::find), for a name such as `event.at` that is not in SQL.
    pub fn find_dotted(name: &str, schema: &DFSchema) -> Option<Self> {
        let parts: Vec<_> = name.split('.').map(|part| part.trim().trim_matches('`')).collect();
        let found = |parts: &[&str]| Self::find(parts, schema).ok()?.filter(|path| path.parts() == parts.len());
        found(&[name]).or_else(|| found(&parts))
    }

    fn parts(&self) -> usize {
        self.table_parts + 1 + self.fields.len()
    }

    pub fn to_expr(&self) -> datafusion::prelude::Expr {
        self.fields
            .iter()
            .fold(self.column.clone().into(), |expr: datafusion::prelude::Expr, field| expr.field(field.as_str()))
    }
}

pub fn parts(name: &mut ObjectName) -> impl Iterator<Item = &mut Ident> {
    name.0.iter_mut().filter_map(|part| if let ObjectNamePart::Identifier(ident) = part { Some(ident) } else { None })
}

/// Tables are registered in lower case.
pub fn fold_unquoted(ident: &mut Ident) {
    if ident.quote_style.is_none() {
        ident.value = ident.value.to_lowercase();
    }
}

pub fn idents_of(expr: &mut Expr) -> Option<&mut [Ident]> {
    match expr {
        Expr::Identifier(ident) => Some(std::slice::from_mut(ident)),
        Expr::CompoundIdentifier(idents) => Some(idents),
        _ => None,
    }
}

/// Spells a name as the nearest scope that has it does.
pub fn respell(idents: &mut [Ident], scopes: &[DFSchemaRef]) -> Result<Option<Path>> {
    let written: Vec<_> = idents.iter().map(|ident| ident.value.as_str()).collect();
    let Some(path) = scopes.iter().find_map(|scope| Path::find(&written, scope).transpose()).transpose()? else {
        return Ok(None);
    };
    let table = path.column.relation.iter().filter(|_| path.table_parts > 0).map(|of| of.table());
    let spelling = table.chain([path.column.name()]).chain(path.fields.iter().map(String::as_str));
    for (ident, name) in idents[path.table_parts.saturating_sub(1)..].iter_mut().zip(spelling) {
        name.clone_into(&mut ident.value);
    }
    Ok(Some(path))
}

pub fn text(value: &str) -> Expr {
    Expr::value(ast::Value::SingleQuotedString(value.to_owned()))
}

pub fn member(name: &str) -> AccessExpr {
    AccessExpr::Subscript(Subscript::Index { index: text(name) })
}

/// Calls `visit` on every expression, after those inside it.
pub fn visit(node: &mut impl VisitMut, visit: impl FnMut(&mut Expr) -> Result<()>) -> Result<()> {
    node.visit(&mut Visitor(visit)).break_value().map_or(Ok(()), Err)
}

struct Visitor<F>(F);

impl<F: FnMut(&mut Expr) -> Result<()>> VisitorMut for Visitor<F> {
    type Break = Error;

    /// In `a.b[0].c` the parser has three separate names, of which `a.b` is a path and `c` is no column.
    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        let Expr::CompoundFieldAccess { root, access_chain } = expr else { return ControlFlow::Continue(()) };
        let dotted = |access: &AccessExpr| match access {
            AccessExpr::Dot(Expr::Identifier(name)) => Some(name.clone()),
            _ => None,
        };
        if let Expr::Identifier(first) = &**root {
            let path: Vec<_> = [first.clone()].into_iter().chain(access_chain.iter().map_while(dotted)).collect();
            if path.len() > 1 {
                access_chain.drain(..path.len() - 1);
                **root = Expr::Nested(Box::new(Expr::CompoundIdentifier(path)));
            }
        }
        for access in access_chain {
            dotted(access).into_iter().for_each(|name| *access = member(&name.value));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.0(expr).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}

/// Gives the columns that the names in `USING` stand for: those of the side whose rows are all kept.
pub fn resolve_joins(from: &mut Vec<TableWithJoins>, scopes: &[DFSchemaRef]) -> Result<Vec<Column>> {
    use JoinOperator::*;
    let mut merged: Vec<Column> = Vec::new();
    for join in from.iter_mut().flat_map(|table| &mut table.joins) {
        let keeps_right = matches!(join.join_operator, Right(_) | RightOuter(_));
        if let Join(how) | Inner(how) | Left(how) | LeftOuter(how) | Right(how) | RightOuter(how) | LeftSemi(how)
        | LeftAnti(how) = &mut join.join_operator
            && let JoinConstraint::Using(columns) = how
        {
            for ident in columns.iter_mut().flat_map(parts) {
                respell(std::slice::from_mut(ident), scopes)?;
                let mut sides = scopes[0].columns().into_iter().filter(|column| column.name == ident.value);
                merged.retain(|column| column.name != ident.value);
                merged.extend(if keeps_right { sides.next_back() } else { sides.next() });
            }
        }
    }
    visit(from, |expr| {
        idents_of(expr)
            .map_or(Ok(()), |idents| respell(idents, scopes).map(drop))
            .and_then(|()| super::calls::rewrite(expr))
    })?;
    Ok(merged)
}
