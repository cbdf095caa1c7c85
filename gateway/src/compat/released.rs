//! Freezes a table of the configuration at the keys that release 0.1 had.

pub(super) const NEWER_KEY: &str = "a key that release 0.1 did not have works only through `levee::cli::run`";

/// Declares the struct, and its conversions from and to the type that is called `Current` where the macro is used.
macro_rules! released_struct {
    ($(#[$attribute:meta])* $name:ident: $($field:ident: $type:ty,)+) => {
        /// A table with a newer key is refused, as release 0.1 would refuse it.
        #[derive(Clone, Debug, serde::Deserialize)]
        #[serde(try_from = "Current")]
        $(#[$attribute])*
        pub struct $name {
            $(pub $field: $type,)+
        }

        impl $name {
            pub(in crate::compat) fn of(config: Current) -> Self {
                Self { $($field: config.$field,)+ }
            }

            pub(in crate::compat) fn current(&self) -> Current {
                Current { $($field: Clone::clone(&self.$field),)+ ..Current::default() }
            }
        }

        impl TryFrom<Current> for $name {
            type Error = &'static str;

            fn try_from(config: Current) -> Result<Self, Self::Error> {
                // Compared as text, because the released types in it have no `PartialEq`.
                let (whole, released) = (format!("{config:?}"), Self::of(config));
                let is_released = format!("{:?}", released.current()) == whole;
                is_released.then_some(released).ok_or($crate::compat::released::NEWER_KEY)
            }
        }

        impl Default for $name {
            fn default() -> Self {
                Self::of(Current::default())
            }
        }
    };
}

pub(super) use released_struct;
