//! `CAST(bytes AS STRING)`, which gives U+FFFD for what is not UTF-8 where DataFusion's would stop the query.

use std::{borrow::Cow, sync::Arc};

use datafusion::arrow::{array::StringArray, datatypes::DataType};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, cast::as_binary_array};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility, expr_rewriter::NamePreserver, utils::merge_schema,
};
use datafusion::{config::ConfigOptions, error::Result, optimizer::AnalyzerRule};

use super::Malformed;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Text {
    malformed: Option<Malformed>,
    signature: Signature,
}

impl Text {
    pub fn new(malformed: Option<Malformed>) -> Self {
        Self { malformed, signature: Signature::variadic_any(Volatility::Immutable) }
    }
}

impl ScalarUDFImpl for Text {
    fn name(&self) -> &str {
        "string"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Utf8)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let bytes = args.args[0].to_array(args.number_rows)?;
        let bytes = as_binary_array(&bytes)?;
        if let Ok(texts) = StringArray::try_from_binary(bytes.clone()) {
            return Ok(ColumnarValue::Array(Arc::new(texts)));
        }
        let origins = args.args.get(1).map(|origins| origins.to_array(args.number_rows)).transpose()?;
        let decode = |(row, bytes): (usize, Option<_>)| {
            let text = String::from_utf8_lossy(bytes?);
            if let (Cow::Owned(_), Some(malformed), Some(origins)) = (&text, &self.malformed, &origins) {
                malformed.report(origins, row, "CAST", "it is not UTF-8");
            }
            Some(text)
        };
        Ok(ColumnarValue::Array(Arc::new(bytes.iter().enumerate().map(decode).collect::<StringArray>())))
    }
}

/// Runs after type coercion, so that it also finds the casts which that adds.
#[derive(Debug)]
pub struct LossyCasts;

fn make_lossy(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    match expr {
        Expr::Cast(cast) if cast.field.data_type().is_string() && cast.expr.get_type(schema)?.is_binary() => {
            let text = ScalarUDF::from(Text::new(None)).call(vec![cast.expr.cast_to(&DataType::Binary, schema)?]);
            text.cast_to(cast.field.data_type(), schema).map(Transformed::yes)
        }
        other => Ok(Transformed::no(other)),
    }
}

impl AnalyzerRule for LossyCasts {
    fn name(&self) -> &str {
        "lossy_casts"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        rewrite_exprs(plan, make_lossy)
    }
}

/// Rewrites every expression, from the inside out and with its input's schema, and keeps the columns' names.
pub fn rewrite_exprs(
    plan: LogicalPlan,
    rewrite: fn(Expr, &DFSchema) -> Result<Transformed<Expr>>,
) -> Result<LogicalPlan> {
    let rewrite = |plan: LogicalPlan| {
        let (schema, names) = (merge_schema(&plan.inputs()), NamePreserver::new(&plan));
        let rewritten = plan.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(expr.transform_up(|expr| rewrite(expr, &schema))?.update_data(|expr| name.restore(expr)))
        })?;
        rewritten.map_data(LogicalPlan::recompute_schema)
    };
    plan.transform_up_with_subqueries(rewrite).data()
}
