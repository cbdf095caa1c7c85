//! `Source`, without the disk tier.

use crate::app::http::Source as Current;

macro_rules! released_source {
    ($($name:ident),+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Source {
            $($name,)+
        }

        impl Source {
            pub(super) fn of(source: Current) -> Self {
                match source {
                    $(Current::$name => Self::$name,)+
                    Current::Disk => Self::Memory,
                }
            }

            pub(super) fn current(self) -> Current {
                match self {
                    $(Self::$name => Current::$name,)+
                }
            }
        }
    };
}

released_source!(Memory, Redis, Bloom, Origin, Collapsed, Fixed, File, Limited, Refused, Error);

impl Source {
    pub fn name(self) -> &'static str {
        self.current().name()
    }
}
