//! Expressions as SQL text.
//!
//! State is identified by a hash of this text, so it is a stored format: it may never change, and
//! two different expressions over the same columns may never share a text.

use thalweg_plan::custom::FunctionSignature;
use thalweg_plan::{DataType, Expr, ExprKind, Literal};

use crate::text;

/// The expression as SQL. A column with no name in `column_names`, or with that of an earlier
/// column, is shown by position, as `$3`.
pub fn display(expr: &Expr, column_names: &[String]) -> String {
    let (name, arguments) = match &expr.kind {
        ExprKind::Column(index) => {
            let name = column_names.get(*index).filter(|name| !column_names[..*index].contains(name));
            return name.map_or_else(|| format!("${index}"), |name| identifier(name));
        }
        ExprKind::Literal(value) => return literal(value, &expr.data_type),
        ExprKind::Call(name, arguments) => (name.as_str(), arguments.as_slice()),
    };
    let plain = |argument: &Expr| display(argument, column_names);
    let operand = |argument: &Expr| match &argument.kind {
        ExprKind::Call(name, _) if is_operator(name) => format!("({})", plain(argument)),
        _ => plain(argument),
    };
    let list = |arguments: &[Expr]| arguments.iter().map(plain).collect::<Vec<_>>().join(", ");
    if let Some(custom) = FunctionSignature::name_in(name) {
        return format!("{}({})", identifier(custom), list(arguments));
    }
    match (name, arguments) {
        ("CAST" | "TRY_CAST", [value]) => format!("{name}({} AS {})", plain(value), expr.data_type),
        (".", [row, Expr { kind: ExprKind::Literal(Literal::String(field)), .. }]) => {
            format!("{}.{}", operand(row), identifier(field))
        }
        ("[]", [collection, index]) => format!("{}[{}]", operand(collection), plain(index)),
        ("ARRAY" | "MAP", _) => format!("{name}[{}]", list(arguments)),
        ("NEG", [value]) => format!("-({})", plain(value)),
        ("NOT", [value]) => format!("NOT {}", operand(value)),
        ("IN", [value, items @ ..]) => format!("{} IN ({})", operand(value), list(items)),
        ("LIKE" | "SIMILAR TO", [value, pattern, escape]) => {
            format!("{} {name} {} ESCAPE {}", operand(value), operand(pattern), operand(escape))
        }
        ("CASE", [branches @ .., otherwise]) => {
            let branch = |[when, then]: &[Expr; 2]| format!("WHEN {} THEN {} ", plain(when), plain(then));
            format!(
                "CASE {}ELSE {} END",
                branches.as_chunks().0.iter().map(branch).collect::<String>(),
                plain(otherwise)
            )
        }
        (_, [value]) if is_operator(name) => format!("{} {name}", operand(value)),
        _ if is_operator(name) => arguments.iter().map(operand).collect::<Vec<_>>().join(&format!(" {name} ")),
        _ => format!("{name}({})", list(arguments)),
    }
}

fn is_operator(name: &str) -> bool {
    matches!(name, "AND" | "OR" | "NOT" | "IN" | "LIKE")
        || !(matches!(name, "." | "[]") || name.bytes().all(is_word_byte))
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// Keywords are written in upper case, so a name that starts in lower case is never taken for one.
fn identifier(name: &str) -> String {
    if name.starts_with(|first: char| first.is_ascii_lowercase()) && name.bytes().all(is_word_byte) {
        name.into()
    } else {
        format!("`{}`", name.replace('`', "``"))
    }
}

/// The usual spelling if it would have this type, and otherwise the type and a string: `BIGINT '1'`.
fn literal(value: &Literal, data_type: &DataType) -> String {
    let quoted = |text: &str| format!("'{}'", text.replace('\'', "''"));
    let mut text = String::new();
    let is_usual = |usual: Option<Expr>| usual.is_some_and(|usual| usual.data_type == *data_type);
    match (value, data_type) {
        (Literal::Null, DataType::Null) => return "NULL".into(),
        (Literal::Null, _) => return format!("CAST(NULL AS {data_type})"),
        (Literal::Boolean(value), _) => return if *value { "TRUE" } else { "FALSE" }.into(),
        (Literal::String(value), _) if is_usual(Some(crate::literal::string(value))) => return quoted(value),
        (Literal::String(value), _) => text.push_str(value),
        (Literal::Bytes(value), _) => {
            text.extend(value.iter().map(|byte| format!("{byte:02X}")));
            if *data_type == DataType::Binary(value.len() as u32) {
                return format!("X'{text}'");
            }
        }
        (Literal::Integer(days), DataType::Date) => text::write_date(*days as i32, &mut text),
        (Literal::Integer(ms), DataType::Time(precision)) => text::write_time(*ms as i32, *precision, &mut text),
        (Literal::Integer(value), DataType::Timestamp(precision) | DataType::TimestampLtz(precision)) => {
            text::write_timestamp(*value, *precision, &mut text);
        }
        (Literal::Integer(ms), DataType::IntervalDayTime) => {
            text::write_interval_ms(*ms, &mut text);
            return format!("INTERVAL '{text}' DAY TO SECOND");
        }
        (Literal::Integer(months), DataType::IntervalYearMonth) => {
            text::write_interval_months(*months as i32, &mut text);
            return format!("INTERVAL '{text}' YEAR TO MONTH");
        }
        (Literal::Integer(value), _) => text::write_integer(*value, &mut text),
        (Literal::FloatBits(bits), _) => text = format!("{:E}", f64::from_bits(*bits)),
        (Literal::Decimal(digits), _) => match (digits.parse(), data_type) {
            (Ok(digits), DataType::Decimal(_, scale)) => text::write_decimal(digits, *scale, &mut text),
            _ => text.push_str(digits),
        },
    }
    if data_type.is_numeric() && is_usual(crate::literal::number(&text).ok()) {
        return text;
    }
    format!("{data_type} {}", quoted(&text))
}
