//! What the waiting page says, in English and Chinese. No I/O.

use levee_shared::Language::{self, Chinese, English};
use serde::Serialize;

use super::notice::{Notice, Situation};

/// Each field fills the placeholder of its name. None holds anything that a visitor sent.
#[derive(Serialize)]
pub(super) struct Words {
    pub title: &'static str,
    pub message: &'static str,
    pub place: String,
    /// The wait in round numbers. It changes seldom, so a screen reader can announce it.
    pub estimate: String,
}

/// For a page that answers a form.
pub(super) fn form_note(language: Language) -> &'static str {
    match language {
        English => {
            "Your form has not been sent yet. Keep this page open, and agree if the browser asks to send it again. Without JavaScript, reload the page to try."
        }
        Chinese => {
            "你的表单尚未提交。请保持此页面打开，浏览器询问时请确认重新提交。未启用 JavaScript 时请刷新页面重试。"
        }
    }
}

pub(super) fn name(language: Language) -> &'static str {
    if language == English { "Waiting room" } else { "排队等候" }
}

impl Words {
    pub(super) fn new(notice: &Notice, language: Language) -> Self {
        let (title, message) = match (notice.situation, language) {
            (Situation::Waiting, English) => (
                "You are in line",
                "This page moves on by itself. A cookie keeps your place if you reload or close it.",
            ),
            (Situation::Waiting, Chinese) => {
                ("正在排队", "轮到你时页面会自动跳转。刷新或关闭页面不会失去位置（需允许 Cookie）。")
            }
            (Situation::NotOpen, English) => (
                "Opening soon",
                "Everybody who is here at the opening gets a random place in line, so there is no need to reload.",
            ),
            (Situation::NotOpen, Chinese) => ("即将开始", "开始时，已在等候的人将随机排定顺序，无需刷新。"),
            (Situation::Paused, English) => {
                ("The line is paused", "You keep your place. This page moves on by itself.")
            }
            (Situation::Paused, Chinese) => ("排队已暂停", "你的位置会保留，恢复后页面会自动跳转。"),
            (Situation::OutOfTickets, English) => (
                "You are not in line yet",
                "Too many people on your network are waiting already. This page will try again, or you can use another network.",
            ),
            (Situation::OutOfTickets, Chinese) => {
                ("尚未进入队列", "你所在的网络已有太多人在排队。页面会自动重试，你也可以更换网络。")
            }
            (Situation::Full, English) => ("The line is full", "This page will try again by itself."),
            (Situation::Full, Chinese) => ("队列已满", "页面会自动重试。"),
            (Situation::Closed, English) => ("Closed", "Nobody is being let in at the moment."),
            (Situation::Closed, Chinese) => ("已关闭", "目前暂不开放。"),
            (Situation::SoldOut, English) => ("Sold out", "Sorry, there is nothing left. Thank you for waiting."),
            (Situation::SoldOut, Chinese) => ("已售罄", "抱歉，已经卖完了。感谢你的等候。"),
        };
        let place = notice.position.map(indicatif::HumanCount).map(|position| match language {
            English => format!("Number {position} in line"),
            Chinese => format!("你排在第 {position} 位"),
        });
        let estimate = notice.wait_seconds.map(|seconds| {
            match (notice.situation, language, in_round_numbers(seconds, language)) {
                (Situation::NotOpen, English, time) => format!("Opens in {time}"),
                (Situation::NotOpen, Chinese, time) => format!("距开始{time}"),
                (_, English, time) => format!("Your turn in {time}"),
                (_, Chinese, time) => format!("预计等待{time}"),
            }
        });
        Self { title, message, place: place.unwrap_or_default(), estimate: estimate.unwrap_or_default() }
    }
}

fn in_round_numbers(seconds: u64, language: Language) -> String {
    let (count, units) = match seconds {
        0..60 => return if language == English { "less than a minute" } else { "不到 1 分钟" }.into(),
        60..600 => ((seconds + 30) / 60, ["minute", "分钟"]),
        600..5_400 => ((seconds + 150) / 300 * 5, ["minute", "分钟"]),
        5_400..172_800 => ((seconds + 1_800) / 3_600, ["hour", "小时"]),
        _ => ((seconds + 43_200) / 86_400, ["day", "天"]),
    };
    match language {
        English => format!("about {count} {}{}", units[0], if count == 1 { "" } else { "s" }),
        Chinese => format!("约 {count} {}", units[1]),
    }
}
