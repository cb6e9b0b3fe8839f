//! `map(key, value, ...)`. DataFusion's function fails when the keys are constants and the values are not.

use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::functions_nested::map::map_udf;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility};

/// It takes an array of keys and an array of values.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct MapFromArrays(Signature);

impl Default for MapFromArrays {
    fn default() -> Self {
        Self(Signature::any(2, Volatility::Immutable))
    }
}

impl ScalarUDFImpl for MapFromArrays {
    fn name(&self) -> &str {
        "map_from_arrays"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        map_udf().return_type(given)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arrays = args.args.iter().map(|side| side.to_array(args.number_rows).map(ColumnarValue::Array));
        map_udf().invoke_with_args(ScalarFunctionArgs { args: arrays.collect::<Result<_>>()?, ..args })
    }
}
