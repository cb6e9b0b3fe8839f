//! The macro that turns a list of fields into a struct, its encoder and its decoder.

/// Declares messages and the structs inside them. Each field is
///
/// ```text
/// name: Type [VERSIONS, null VERSIONS, tag N] = DEFAULT,
/// ```
///
/// where only the name, type and first range are required. An `Option` may be null in every version unless `null`
/// narrows that. In a version that lacks it, a field is not written and reads as its default. Tagged fields are
/// listed in the order of their tags, and are written only when they differ from their default.
macro_rules! messages {
    ($(
        $(#[$doc:meta])*
        struct $name:ident {$(
            $(#[$field_doc:meta])*
            $field:ident: $type:ty [$versions:pat $(, null $nullable:pat)? $(, tag $tag:literal)?] $(= $default:expr)?,
        )*}
    )*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq)]
        pub struct $name {$(
            $(#[$field_doc])*
            #[doc = concat!("\n\nVersions `", stringify!($versions), "`.")]
            pub $field: $type,
        )*}

        impl Default for $name {
            fn default() -> Self {
                Self {$($field: first_of!($($default,)? Default::default()),)*}
            }
        }

        impl $crate::wire::Wire for $name {
            fn encode(&self, out: &mut $crate::wire::Encoder) {
                let version = out.version;
                let mut tagged = 0;
                $(
                    let tag: Option<u32> = first_of!($(Some($tag),)? None);
                    let $field = matches!(version, $versions)
                        && (tag.is_none() || self.$field != first_of!($($default,)? <$type>::default()));
                    tagged += usize::from($field && tag.is_some());
                    if $field && tag.is_none() {
                        out.field = concat!(stringify!($name), ".", stringify!($field));
                        if self.$field.is_null() && !first_of!($(matches!(version, $nullable),)? true) {
                            out.refuse("cannot be null");
                        }
                        self.$field.encode(out);
                    }
                )*
                out.put_tags(tagged, |_out| {
                    $($(if $field {
                        _out.field = concat!(stringify!($name), ".", stringify!($field));
                        _out.put_tagged($tag, &self.$field);
                    })?)*
                });
            }

            fn decode<'a>(mut input: &'a [u8], decoder: &$crate::wire::Decoder) -> $crate::wire::Parsed<'a, Self> {
                use $crate::wire::{DecodeProblem, Stop};

                let version = decoder.version;
                let mut message = Self::default();
                $(
                    let tag: Option<u32> = first_of!($(Some($tag),)? None);
                    let $field = |error| Stop::within(error, concat!(stringify!($name), ".", stringify!($field)));
                    if matches!(version, $versions) && tag.is_none() {
                        let (rest, value) = <$type>::decode(input, decoder).map_err($field)?;
                        if value.is_null() && !first_of!($(matches!(version, $nullable),)? true) {
                            return Err($field(Stop::at(input, DecodeProblem::Null)));
                        }
                        (input, message.$field) = (rest, value);
                    }
                )*
                let tagged = decoder.tagged_fields(input, |_tag, _value| {
                    $($(if _tag == $tag && matches!(version, $versions) {
                        message.$field = $crate::wire::Wire::decode(_value, decoder).map_err($field)?.1;
                    })?)*
                    Ok(())
                });
                let (rest, ()) = tagged.map_err(|error| Stop::within(error, concat!("the tags of ", stringify!($name))))?;
                Ok((rest, message))
            }
        }

        #[cfg(any(test, feature = "arbitrary"))]
        impl $crate::fuzz::Generate for $name {
            const WEIGHT: usize = 0 $(+ <$type>::WEIGHT)*;

            fn generate(source: &mut arbitrary::Unstructured, version: i16) -> arbitrary::Result<Self> {
                let mut message = Self::default();
                $(if matches!(version, $versions) {
                    let nullable = first_of!($(matches!(version, $nullable),)? true);
                    message.$field = <$type>::generate_field(source, version, nullable)?;
                })*
                Ok(message)
            }

            fn mutate(&mut self, source: &mut arbitrary::Unstructured, version: i16) -> arbitrary::Result<()> {
                let weights = [$(<$type>::WEIGHT * usize::from(matches!(version, $versions)),)*];
                let (chosen, mut indices) = ($crate::fuzz::weighted(source, &weights), 0..);
                $(if indices.next() == chosen {
                    self.$field.mutate_field(source, version, first_of!($(matches!(version, $nullable),)? true))?;
                })*
                Ok(())
            }
        }
    )*};
}

/// Gives an optional part of a declaration its fallback.
macro_rules! first_of {
    ($first:expr $(, $fallback:expr)?) => {
        $first
    };
}
