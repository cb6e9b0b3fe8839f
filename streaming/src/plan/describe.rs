//! Expressions as text for a checkpoint, which says by them what its state is.
//!
//! DataFusion's own display changes between releases and has table aliases in it, neither of which changes the state.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Between, Expr, expr::InList};

use crate::functions::Windows;

pub fn describe(expr: &Expr) -> String {
    let mut inner = Vec::new();
    let _ = expr.apply_children(|child| {
        inner.push(describe(child));
        Ok(TreeNodeRecursion::Continue)
    });
    match expr {
        Expr::Column(column) => column.name.clone(),
        Expr::Literal(value, _) => value.to_string(),
        Expr::Alias(_) | Expr::Cast(_) => inner.concat(),
        Expr::BinaryExpr(binary) => format!("({})", inner.join(&format!(" {} ", binary.op))),
        Expr::ScalarFunction(_) if let Some((time, windows)) = Windows::of(expr) => {
            format!("window({}, {windows})", describe(time))
        }
        Expr::ScalarFunction(call) if call.name() == "get_field" => inner.join("."),
        Expr::ScalarFunction(call) => format!("{}({})", call.name(), inner.join(", ")),
        Expr::AggregateFunction(call) => {
            let distinct = if call.params.distinct { "distinct " } else { "" };
            let orders = call.params.order_by.iter().map(|order| if order.asc { " asc" } else { " desc" });
            format!("{}({distinct}{}{})", call.func.name(), inner.join(", "), orders.collect::<String>())
        }
        other => {
            let (is_negated, ignores_case) = match other {
                Expr::Like(like) | Expr::SimilarTo(like) => (like.negated, like.case_insensitive),
                Expr::InList(InList { negated, .. }) | Expr::Between(Between { negated, .. }) => (*negated, false),
                _ => (false, false),
            };
            let (not, any_case) = (if is_negated { "not " } else { "" }, if ignores_case { "i" } else { "" });
            format!("{not}{any_case}{}({})", other.variant_name().to_lowercase(), inner.join(", "))
        }
    }
}
