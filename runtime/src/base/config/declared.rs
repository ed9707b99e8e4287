//! The one declaration of each setting. Flags, variables, help, limits and the manual's table all
//! come from it.

use clap::{Arg, ArgMatches, Command};

use super::{Config, Pin, values};

pub(super) struct Setting {
    pub flag: &'static str,
    pub variable: &'static str,
    /// What the help calls the value. A switch has none.
    pub value_name: Option<&'static str>,
    pub help: &'static str,
    pub agreement: Agreement,
    /// Parses trimmed, lower-case text, and checks its limits.
    pub read: fn(&mut Config, &str) -> Result<(), String>,
    /// The inverse of `read`.
    pub show: fn(&Config) -> String,
}

/// How much of a setting the nodes of a job must have in common.
pub(super) enum Agreement {
    Value,
    Part(fn(&Config) -> String),
    None,
}

/// The one kind of value whose letter case matters.
const FILE: &str = "FILE";

pub(super) const SETTINGS: &[Setting] = &[
    Setting {
        flag: "threads-per-node",
        variable: "PARWEAVE_THREADS_PER_NODE",
        value_name: Some("T"),
        help: "Images in each node, 1 to 4096: one count, a count for each node (3,1,2), or auto for one \
               image per usable core",
        agreement: Agreement::None,
        read: |config, text| values::read_threads(text).map(|counts| config.threads_per_node = counts),
        show: |config| values::show_threads(&config.threads_per_node),
    },
    Setting {
        flag: "cores-per-image",
        variable: "PARWEAVE_CORES_PER_IMAGE",
        value_name: Some("C"),
        help: "Cores for each image and its workers, 1 to 1024",
        agreement: Agreement::Value,
        read: |config, text| values::read_count(text, values::MAX_CPUS).map(|n| config.cores_per_image = n),
        show: |config| config.cores_per_image.to_string(),
    },
    Setting {
        flag: "pin",
        variable: "PARWEAVE_PIN",
        value_name: Some("POLICY"),
        help: "Where images run: compact, spread, none, or a list of CPUs (0,2,4-7)",
        agreement: Agreement::Part(|config| match &config.pin {
            Pin::Cpus(_) => "a CPU list".to_owned(),
            policy => policy.to_string(),
        }),
        read: |config, text| Pin::read(text).map(|pin| config.pin = pin),
        show: |config| config.pin.to_string(),
    },
    Setting {
        flag: "stall-timeout",
        variable: "PARWEAVE_STALL_TIMEOUT",
        value_name: Some("TIME"),
        help: "End the job once some images have waited, and none has computed, for this long (90, 30s, \
               2m), 1ms to 365 days; with none, a stall is only reported",
        agreement: Agreement::Value,
        read: |config, text| values::read_timeout(text).map(|timeout| config.stall_timeout = timeout),
        show: |config| values::show_timeout(config.stall_timeout),
    },
    Setting {
        flag: "stack-size",
        variable: "PARWEAVE_STACK_SIZE",
        value_name: Some("SIZE"),
        help: "Each image's stack, 64KiB to 64GiB; k, M and G are powers of 1024",
        agreement: Agreement::Value,
        read: |config, text| values::read_stack_size(text).map(|bytes| config.stack_size = bytes),
        show: |config| values::show_size(config.stack_size),
    },
    Setting {
        flag: "flat",
        variable: "PARWEAVE_FLAT",
        value_name: None,
        help: "Turn the hierarchy off: in collectives every image goes through MPI as if it were a node of \
               its own; for comparison only",
        agreement: Agreement::Value,
        read: |config, text| values::read_switch(text).map(|on| config.flat = on),
        show: |config| config.flat.to_string(),
    },
    Setting {
        flag: "show-placement",
        variable: "PARWEAVE_SHOW_PLACEMENT",
        value_name: None,
        help: "At the start, print where each image runs, as the kernel reports it",
        agreement: Agreement::Value,
        read: |config, text| values::read_switch(text).map(|on| config.show_placement = on),
        show: |config| config.show_placement.to_string(),
    },
    Setting {
        flag: "profile",
        variable: "PARWEAVE_PROFILE",
        value_name: None,
        help: "At the end, print calls, bytes and waiting time for each operation and source line",
        agreement: Agreement::Value,
        read: |config, text| values::read_switch(text).map(|on| config.profile = on),
        show: |config| config.profile.to_string(),
    },
    Setting {
        flag: "trace",
        variable: "PARWEAVE_TRACE",
        value_name: Some(FILE),
        help: "Write a timeline of all images' calls, which Perfetto opens",
        agreement: Agreement::Value,
        read: |config, text| {
            config.trace = (text != "none").then(|| text.into());
            Ok(())
        },
        show: |config| config.trace.as_ref().map_or("none".into(), |path| path.display().to_string()),
    },
];

impl Setting {
    /// Takes a value as someone typed it. Blank text changes nothing.
    pub fn apply(&self, config: &mut Config, typed: &str) -> Result<(), String> {
        match typed.trim() {
            "" => Ok(()),
            path if self.value_name == Some(FILE) => (self.read)(config, path),
            text => (self.read)(config, &text.to_lowercase()),
        }
    }

    pub fn default_text(&self) -> String {
        (self.show)(&Config::default())
    }

    fn argument(&'static self) -> Arg {
        // The variable serves as the id, since it cannot clash with a field of the user's parser.
        let argument =
            Arg::new(self.variable).long(self.flag).env(self.variable).hide_env_values(true).value_parser(
                |typed: &str| self.apply(&mut Config::default(), typed).map(|()| typed.to_owned()),
            );
        match self.value_name {
            Some(name) => argument.value_name(name).allow_negative_numbers(true).help(format!(
                "{} [default: {}]",
                self.help,
                self.default_text()
            )),
            None => argument
                .value_name("BOOL")
                .num_args(0..=1)
                .require_equals(true)
                .default_missing_value("true")
                .help(self.help),
        }
    }
}

impl clap::Args for Config {
    fn augment_args(command: Command) -> Command {
        command.args(SETTINGS.iter().map(Setting::argument))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Config {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut config = Self::default();
        config.update_from_arg_matches(matches)?;
        Ok(config)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for setting in SETTINGS {
            if let Some(typed) = matches.get_one::<String>(setting.variable) {
                setting
                    .apply(self, typed)
                    .map_err(|why| clap::Error::raw(clap::error::ErrorKind::ValueValidation, why))?;
            }
        }
        Ok(())
    }
}
