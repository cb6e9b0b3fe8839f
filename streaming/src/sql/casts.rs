//! Casts between times and numbers, which in Spark count seconds and in DataFusion count the time's own unit.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, tree_node::Transformed};
use datafusion::error::Result;
use datafusion::functions::expr_fn::{date_part, to_timestamp_micros, to_unixtime};
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, TryCast, lit, try_cast};

pub fn in_seconds(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let (Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field })) = &mut expr else {
        return Ok(Transformed::no(expr));
    };
    let given = (**value).clone();
    **value = match (given.get_type(schema), field.data_type()) {
        (Ok(DataType::Timestamp(..)), to) if to.is_integer() => to_unixtime(vec![given]),
        (Ok(DataType::Timestamp(..)), to) if to.is_numeric() => date_part(lit("epoch"), given),
        (Ok(from), DataType::Timestamp(..)) if from.is_numeric() => {
            let micros = datafusion::functions::expr_fn::round(vec![try_cast(given, DataType::Float64) * lit(1e6)]);
            to_timestamp_micros(vec![try_cast(micros, DataType::Int64)])
        }
        _ => return Ok(Transformed::no(expr)),
    };
    Ok(Transformed::yes(expr))
}
