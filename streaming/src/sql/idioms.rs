//! Spark's forms in one `SELECT`: `struct.*`, `window.start`, `struct(*)`, `explode`, and the names of result columns.

use datafusion::sql::sqlparser::ast::{
    self, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr, Ident, ObjectName, Select,
    SelectItem, SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};
use datafusion::{arrow::datatypes::DataType, common::DFSchemaRef};

use super::names::{self, idents_of, respell, text};
use crate::{Error, Result, types::find_by_name};

pub fn rewrite(select: &mut Select, order: Option<&mut ast::OrderBy>, scopes: &[DFSchemaRef]) -> Result<()> {
    let mut idioms = Idioms { scopes, window: None, aliases: Vec::new(), prefers_aliases: false };
    if let GroupByExpr::Expressions(keys, _) = &select.group_by {
        idioms.window = keys.iter().find(|key| name_of_call(key).as_deref() == Some("window")).cloned();
    }
    let mut window = idioms.window.take();
    names::visit(&mut window, |expr| idioms.expr(expr))?;
    idioms.window = window;

    let mut projection = Vec::new();
    for item in std::mem::take(&mut select.projection) {
        projection.extend(idioms.item(item)?);
    }
    idioms.aliases.extend(projection.iter().filter_map(|item| match item {
        SelectItem::ExprWithAlias { alias, .. } => Some(alias.value.clone()),
        _ => None,
    }));
    names::visit(select, |expr| idioms.expr(expr))?;
    select.projection = projection;
    idioms.prefers_aliases = true;
    order.map_or(Ok(()), |order| names::visit(order, |expr| idioms.expr(expr)))
}

struct Idioms<'a> {
    scopes: &'a [DFSchemaRef],
    /// The call in `GROUP BY` that the name `window` stands for.
    window: Option<Expr>,
    aliases: Vec<String>,
    /// As in `ORDER BY`, where a result column hides an input column.
    prefers_aliases: bool,
}

fn name_of_call(expr: &Expr) -> Option<String> {
    if let Expr::Function(call) = expr { Some(call.name.to_string().to_lowercase()) } else { None }
}

fn arguments(call: &mut Function) -> Option<&mut Vec<FunctionArg>> {
    if let FunctionArguments::List(list) = &mut call.args { Some(&mut list.args) } else { None }
}

fn quoted(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

fn named_struct(members: Vec<(String, Expr)>) -> Expr {
    let args = members.into_iter().flat_map(|(name, value)| [text(&name), value]);
    let args = args.map(|arg| FunctionArg::Unnamed(FunctionArgExpr::Expr(arg))).collect();
    Expr::Function(Function {
        name: Ident::new("named_struct").into(),
        args: FunctionArguments::List(ast::FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        parameters: FunctionArguments::None,
        uses_odbc_syntax: false,
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

/// What Spark calls a result column that has no alias, where that differs from DataFusion and matters.
fn natural_name(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Identifier(name) => Some(name.value.clone()),
        Expr::CompoundIdentifier(path) => path.last().map(|name| name.value.clone()),
        Expr::Cast { expr, .. } | Expr::Nested(expr) => natural_name(expr),
        Expr::CompoundFieldAccess { access_chain, .. } => match access_chain.last()? {
            ast::AccessExpr::Subscript(ast::Subscript::Index { index: Expr::Value(key) }) => {
                key.value.clone().into_string()
            }
            _ => None,
        },
        _ => name_of_call(expr).filter(|name| name == "window"),
    }
}

impl Idioms<'_> {
    fn item(&self, mut item: SelectItem) -> Result<Vec<SelectItem>> {
        let is_explode =
            matches!(&item, SelectItem::UnnamedExpr(expr) if name_of_call(expr).as_deref() == Some("explode"));
        names::visit(&mut item, |expr| self.expr(expr))?;
        let aliased = |(name, expr): (String, Expr)| SelectItem::ExprWithAlias { expr, alias: quoted(&name) };
        match &mut item {
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                if let Some(members) = self.members_of(name)? {
                    if *options != WildcardAdditionalOptions::default() {
                        return Err(Error::usage(format!(
                            "`{name}.*` cannot be followed by `{}`",
                            options.to_string().trim()
                        )));
                    }
                    return Ok(members.into_iter().map(aliased).collect());
                }
            }
            SelectItem::UnnamedExpr(expr) => {
                // A plain column keeps its table, so that two tables' columns of one name can both be selected.
                let path = idents_of(expr).map(|idents| respell(idents, self.scopes)).transpose()?;
                let is_column = path.is_some_and(|path| path.is_none_or(|path| path.fields.is_empty()));
                if let Some(name) = natural_name(expr).filter(|_| !is_column).or(is_explode.then(|| "col".to_owned())) {
                    return Ok(vec![aliased((name, expr.clone()))]);
                }
            }
            _ => {}
        }
        Ok(vec![item])
    }

    /// The fields that `name.*` stands for, or `None` if it names a table.
    fn members_of(&self, name: &mut ObjectName) -> Result<Option<Vec<(String, Expr)>>> {
        let mut path: Vec<_> = names::parts(name).map(|part| part.clone()).collect();
        let tables: Vec<_> = self.scopes[0].iter().filter_map(|(table, _)| table.map(|table| table.table())).collect();
        if let Some(last) = names::parts(name).last()
            && let Some(table) = find_by_name(&tables, &last.value, |table| table)
        {
            last.value = (*table).to_owned();
            return Ok(None);
        }
        let fields = match respell(&mut path, self.scopes)?.map(|path| path.data_type) {
            Some(DataType::Struct(fields)) => fields.iter().map(|field| field.name().clone()).collect(),
            Some(other) => return Err(Error::usage(format!("`{name}.*` needs a struct, and `{name}` is {other}"))),
            None if self.is_window(&path) => vec!["start".to_owned(), "end".to_owned()],
            None => {
                let hint = crate::error::suggestion(
                    &name.to_string(),
                    self.scopes[0].fields().iter().map(|field| field.name()),
                );
                return Err(Error::usage(format!("there is no table or struct `{name}`{hint}")));
            }
        };
        let member = |name: String| {
            let mut expr = Expr::CompoundIdentifier(path.iter().cloned().chain([quoted(&name)]).collect());
            self.expr(&mut expr).map(|()| (name, expr))
        };
        fields.into_iter().map(member).collect::<Result<_>>().map(Some)
    }

    /// The columns that `*` or `table.*` stands for.
    fn columns_of(&self, table: Option<&ObjectName>) -> Vec<(String, Expr)> {
        let table = table.and_then(|table| table.0.last()?.as_ident()).map(|table| table.value.as_str());
        let columns = self.scopes[0].iter().filter(|(of, _)| table.is_none() || of.map(|of| of.table()) == table);
        let column =
            |(of, field): (Option<&datafusion::common::TableReference>, &datafusion::arrow::datatypes::FieldRef)| {
                let expr = match of {
                    Some(of) => Expr::CompoundIdentifier(vec![quoted(of.table()), quoted(field.name())]),
                    None => Expr::Identifier(quoted(field.name())),
                };
                (field.name().clone(), expr)
            };
        columns.map(column).collect()
    }

    fn is_window(&self, path: &[Ident]) -> bool {
        self.window.is_some() && path.first().is_some_and(|first| first.value.eq_ignore_ascii_case("window"))
    }

    fn expr(&self, expr: &mut Expr) -> Result<()> {
        if let Some(path) = idents_of(expr) {
            let alias = find_by_name(&self.aliases, &path[0].value, |alias| alias).filter(|_| path.len() == 1);
            if !(self.prefers_aliases && alias.is_some()) && respell(path, self.scopes)?.is_some() {
                return Ok(());
            }
            if let Some(alias) = alias {
                path[0].value.clone_from(alias);
            } else if let Some(window) = self.window.clone().filter(|_| self.is_window(path)) {
                let access_chain: Vec<_> =
                    path[1..].iter().map(|part| names::member(&part.value.to_lowercase())).collect();
                let root = Box::new(window);
                *expr = if access_chain.is_empty() { *root } else { Expr::CompoundFieldAccess { root, access_chain } };
            }
            return Ok(());
        }
        match (name_of_call(expr).as_deref(), &mut *expr) {
            (Some("explode"), Expr::Function(call)) => call.name = Ident::new("unnest").into(),
            (Some("session_window"), _) => return Err(Error::usage("session windows are not supported")),
            (Some("from_json" | "from_csv" | "to_json"), Expr::Function(call)) => {
                arguments(call).into_iter().for_each(spread_options)
            }
            (Some("struct"), Expr::Function(call)) => {
                let mut members = Vec::new();
                for argument in arguments(call).map(std::mem::take).unwrap_or_default() {
                    match argument {
                        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => {
                            members.push(struct_member(value, members.len()))
                        }
                        FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => members.extend(self.columns_of(None)),
                        FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(mut name)) => {
                            members.extend(self.members_of(&mut name)?.unwrap_or_else(|| self.columns_of(Some(&name))));
                        }
                        other => return Err(Error::usage(format!("struct cannot take `{other}`"))),
                    }
                }
                *expr = named_struct(members);
            }
            (_, Expr::Struct { values, fields }) if fields.is_empty() => {
                let members =
                    std::mem::take(values).into_iter().enumerate().map(|(index, value)| struct_member(value, index));
                *expr = named_struct(members.collect());
            }
            _ => {}
        }
        Ok(())
    }
}

fn struct_member(value: Expr, index: usize) -> (String, Expr) {
    match value {
        Expr::Named { expr, name } => (name.value, *expr),
        value => (natural_name(&value).unwrap_or_else(|| format!("col{}", index + 1)), value),
    }
}

/// Turns a last argument `map('a', 'b')` into `'a', 'b'`, which are known at planning.
fn spread_options(args: &mut Vec<FunctionArg>) {
    if let [_, .., FunctionArg::Unnamed(FunctionArgExpr::Expr(last))] = args.as_mut_slice()
        && name_of_call(last).as_deref() == Some("map")
        && let Expr::Function(map) = last
        && let Some(options) = arguments(map).map(std::mem::take)
    {
        args.pop();
        args.extend(options);
    }
}
