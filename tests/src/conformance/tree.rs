//! A message as a tree of fields, read from its `Debug` form so that no field can be left out.

#[derive(Debug, Clone)]
pub enum Tree {
    Leaf(String),
    Some(Box<Tree>),
    List(Vec<Tree>),
    Struct(Vec<(String, Tree)>),
}

impl Tree {
    pub fn of(message: &impl std::fmt::Debug) -> Self {
        Self::read(&mut format!("{message:?}").as_str())
    }

    fn read(rest: &mut &str) -> Self {
        if eat(rest, "[") {
            return Self::List(until(rest, "]", Self::read));
        }
        if rest.starts_with('"') || rest.starts_with("b\"") {
            eat(rest, "b");
            let mut is_escaped = true;
            let end = rest.find(|c| {
                !std::mem::replace(&mut is_escaped, false) && {
                    is_escaped = c == '\\';
                    c == '"'
                }
            });
            return Self::Leaf(take(rest, end.expect("a closing quote") + 1));
        }
        let word = take(rest, rest.find([' ', ',', '(', ')', ']']).unwrap_or(rest.len()));
        if eat(rest, " { ") {
            return Self::Struct(until(rest, " }", |rest| {
                let name = take(rest, rest.find(':').expect("a field"));
                eat(rest, ": ");
                (name, Self::read(rest))
            }));
        }
        if !eat(rest, "(") {
            return Self::Leaf(word);
        }
        let inner = match &*word {
            "Uuid" | "Records" => Self::Leaf(format!("{word}:{}", take(rest, rest.find(')').expect("a bracket")))),
            "Some" => Self::Some(Box::new(Self::read(rest))),
            _ => Self::read(rest),
        };
        eat(rest, ")");
        inner
    }

    /// The value of one of a struct's fields, if that is a leaf.
    pub fn field(&self, name: &str) -> Option<&str> {
        self.leaves().find(|(field, _)| *field == name).map(|(_, value)| value)
    }

    /// A struct's own fields that are leaves.
    pub fn leaves(&self) -> impl Iterator<Item = (&str, &str)> {
        let fields = if let Self::Struct(fields) = self { &fields[..] } else { &[] };
        fields.iter().filter_map(|(name, value)| match if let Self::Some(inner) = value { inner } else { value } {
            Self::Leaf(text) => Some((&**name, &**text)),
            _ => None,
        })
    }
}

fn eat(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix).map(|after| *rest = after).is_some()
}

fn take(rest: &mut &str, length: usize) -> String {
    let taken;
    (taken, *rest) = rest.split_at(length);
    taken.to_owned()
}

fn until<T>(rest: &mut &str, end: &str, item: impl Fn(&mut &str) -> T) -> Vec<T> {
    let mut items = Vec::new();
    while !eat(rest, end) {
        items.push(item(rest));
        eat(rest, ", ");
    }
    items
}
