//! Scalar functions for SQL.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, PrimitiveArray, StringArray};
use arrow::datatypes::{Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type};
use thalweg_plan::DataType;
use thalweg_plan::custom::FunctionSignature;

use crate::error::guarded;
use crate::{Dataflow, Result};

/// What a function can take: `bool`, `i8` to `i64`, `f32`, `f64`, `String` and `Vec<u8>`, or an `Option` of one.
///
/// A NULL for an argument that is no `Option` makes the result NULL, without a call.
pub trait SqlValue: Sized {
    #[doc(hidden)]
    const TYPE: DataType;

    /// `None` for a NULL that it cannot stand for.
    #[doc(hidden)]
    fn read(column: &ArrayRef, row: usize) -> Option<Self>;

    #[doc(hidden)]
    fn column(values: Vec<Option<Self>>) -> ArrayRef;
}

/// What a function can return: a [`SqlValue`], or a [`Result`] of one.
pub trait SqlResult {
    #[doc(hidden)]
    type Value: SqlValue;

    #[doc(hidden)]
    fn into_result(self) -> Result<Self::Value>;
}

impl<T: SqlValue> SqlResult for T {
    type Value = T;

    fn into_result(self) -> Result<T> {
        Ok(self)
    }
}

impl<T: SqlValue> SqlResult for Result<T> {
    type Value = T;

    fn into_result(self) -> Self {
        self
    }
}

impl<T: SqlValue> SqlValue for Option<T> {
    const TYPE: DataType = T::TYPE;

    fn read(column: &ArrayRef, row: usize) -> Option<Self> {
        Some(T::read(column, row))
    }

    fn column(values: Vec<Option<Self>>) -> ArrayRef {
        T::column(values.into_iter().map(Option::flatten).collect())
    }
}

macro_rules! sql_value {
    ($($rust:ty: $sql:expr, $array:ty, $view:expr;)*) => {$(
        impl SqlValue for $rust {
            const TYPE: DataType = $sql;

            fn read(column: &ArrayRef, row: usize) -> Option<Self> {
                let view: fn(&ArrayRef) -> &$array = $view;
                column.is_valid(row).then(|| view(column).value(row).into())
            }

            fn column(values: Vec<Option<Self>>) -> ArrayRef {
                Arc::new(values.into_iter().collect::<$array>())
            }
        }
    )*};
}

sql_value! {
    bool: DataType::Boolean, BooleanArray, |column| column.as_boolean();
    i8: DataType::TinyInt, PrimitiveArray<Int8Type>, |column| column.as_primitive();
    i16: DataType::SmallInt, PrimitiveArray<Int16Type>, |column| column.as_primitive();
    i32: DataType::Int, PrimitiveArray<Int32Type>, |column| column.as_primitive();
    i64: DataType::BigInt, PrimitiveArray<Int64Type>, |column| column.as_primitive();
    f32: DataType::Float, PrimitiveArray<Float32Type>, |column| column.as_primitive();
    f64: DataType::Double, PrimitiveArray<Float64Type>, |column| column.as_primitive();
    String: DataType::STRING, StringArray, |column| column.as_string();
    Vec<u8>: DataType::BYTES, BinaryArray, |column| column.as_binary();
}

/// A function or a closure of one to six [`SqlValue`]s.
pub trait ScalarFunction<Arguments>: Send + Sync + 'static {
    #[doc(hidden)]
    type Value: SqlValue;

    #[doc(hidden)]
    fn parameters() -> Vec<DataType>;

    #[doc(hidden)]
    fn call_on(&self, columns: &[ArrayRef], row: usize) -> Option<Result<Self::Value>>;
}

macro_rules! scalar_function {
    ($(($($argument:ident $index:tt),*))*) => {$(
        impl<$($argument: SqlValue,)* R: SqlResult, X> ScalarFunction<($($argument,)*)> for X
        where
            X: Fn($($argument),*) -> R + Send + Sync + 'static,
        {
            type Value = R::Value;

            fn parameters() -> Vec<DataType> {
                vec![$($argument::TYPE),*]
            }

            fn call_on(&self, columns: &[ArrayRef], row: usize) -> Option<Result<R::Value>> {
                Some(self($($argument::read(&columns[$index], row)?),*).into_result())
            }
        }
    )*};
}

scalar_function! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}

impl Dataflow {
    /// Offers a function to SQL, which names it with `CREATE FUNCTION f AS 'name'`. Equal arguments must give equal
    /// results, or retractions would not match.
    pub fn function<A, F: ScalarFunction<A>>(&self, name: &str, function: F) {
        if name.is_empty() || name.contains(|it: char| it.is_control() || matches!(it, '"' | '\\')) {
            return self
                .graph
                .borrow_mut()
                .refuse(format!("a function's name must be printable, with no \" or \\: {name:?}"));
        }
        let signature =
            FunctionSignature { name: name.to_owned(), parameters: F::parameters(), result: F::Value::TYPE };
        let place = format!("the function '{name}'");
        thalweg_expr::custom::offer(
            signature,
            Arc::new(move |columns, active| {
                let call =
                    |(row, is_active): (usize, bool)| is_active.then(|| function.call_on(columns, row)).flatten();
                let values = guarded(|| active.iter().enumerate().map(call).map(Option::transpose).collect());
                values.map(F::Value::column).map_err(|error| error.at(&place))
            }),
        );
    }
}
