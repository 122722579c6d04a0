//! Flink's YARN flags have several letters after one dash, which clap would read as several flags.

use std::ffi::OsString;

const OF_SESSION: [(&str, &str); 4] =
    [("-jm", "--jobManagerMemory"), ("-tm", "--taskManagerMemory"), ("-qu", "--queue"), ("-nm", "--name")];
const OF_ANY: [(&str, &str); 8] = [
    ("-yn", "--yarncontainer"),
    ("-ys", "--yarnslots"),
    ("-yjm", "--yarnjobManagerMemory"),
    ("-ytm", "--yarntaskManagerMemory"),
    ("-yqu", "--yarnqueue"),
    ("-ynm", "--yarnname"),
    ("-yd", "--detached"),
    ("-yid", "--jobmanager"),
];

/// The arguments with those flags in their long forms.
pub fn respell(arguments: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut arguments: Vec<_> = arguments.collect();
    let is_session = arguments.windows(2).any(|pair| pair == ["yarn", "session"]);
    let spellings = || OF_ANY.iter().chain(OF_SESSION.iter().filter(|_| is_session));
    for argument in arguments.iter_mut().take_while(|argument| *argument != "--") {
        let Some(text) = argument.to_str() else { continue };
        let (flag, value) = text.split_at(text.find('=').unwrap_or(text.len()));
        if let Some((_, long)) = spellings().find(|(short, _)| *short == flag) {
            *argument = format!("{long}{value}").into();
        } else if let Some(setting) = text.strip_prefix("-yD") {
            *argument = format!("-D{setting}").into();
        }
    }
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_flags_are_respelt() {
        let respelt = |line: &str| respell(line.split(' ').map(OsString::from)).join(" ".as_ref());
        assert_eq!(
            respelt("yarn session -n 2 -nm a-nm -tm=1g"),
            "yarn session -n 2 --name a-nm --taskManagerMemory=1g"
        );
        assert_eq!(respelt("run -ys 2 -yD a=b -nm -- -ys"), "run --yarnslots 2 -D a=b -nm -- -ys");
    }
}
