//! Shorthand for the document's types.

/// Declares a section, with each setting's default beside it.
macro_rules! section {
    ($(#[$outer:meta])* $name:ident { $($(#[$meta:meta])* $field:ident: $kind:ty = $default:expr,)* }) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        $(#[$outer])*
        pub struct $name {
            $($(#[$meta])* pub $field: $kind,)*
        }

        impl Default for $name {
            fn default() -> $name {
                $name { $($field: $default,)* }
            }
        }
    };
}

/// Declares a setting that is one of a few words.
macro_rules! words {
    ($name:ident { $($word:ident),* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "snake_case")]
        pub enum $name {
            $($word,)*
        }
    };
}
