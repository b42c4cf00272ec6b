//! What each compiler makes of its flags.

use std::path::Path;
use std::sync::Arc;

use hpcdoctor_compile::{Compiler, Family, Options};

use crate::conditional::{Macro, Macros};
use crate::statements::Form;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Model {
    Acc,
    Omp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Switch {
    On,
    /// The directives are comments, or run on the host, for want of this flag.
    Wants(&'static str),
    /// This flag turns them off.
    TurnedOff(&'static str),
    Unknown,
}

/// How one or more sources are compiled.
pub struct Switches {
    pub compiler: Option<Compiler>,
    pub options: Option<Arc<Options>>,
    pub acc: Switch,
    pub omp: Switch,
}

impl Switches {
    pub fn new(compiler: Option<Compiler>, options: Option<Arc<Options>>) -> Self {
        let switch = |model| {
            compiler
                .as_ref()
                .zip(options.as_ref())
                .map_or(Switch::Unknown, |(compiler, options)| switch(compiler, options, model))
        };
        Self { acc: switch(Model::Acc), omp: switch(Model::Omp), compiler, options }
    }

    pub fn of(&self, model: Model) -> Switch {
        if model == Model::Acc { self.acc } else { self.omp }
    }

    pub fn family(&self) -> Option<Family> {
        self.compiler.as_ref().map(|compiler| compiler.family)
    }

    /// With unknown flags, a source is judged as the offload build that it was written for.
    pub fn may_offload(&self, model: Model) -> bool {
        matches!(self.of(model), Switch::On | Switch::Unknown)
    }

    pub fn form(&self, path: &Path, source: &str) -> Form {
        let stated = self.options.iter().flat_map(|options| {
            options.values("-f").chain(options.flags.iter().map(|flag| flag.trim_start_matches(['-', 'M'])))
        });
        let stated = stated.filter_map(|word| match word {
            "free" | "free-form" => Some(Form::Free),
            "fixed" | "fixed-form" => Some(Form::Fixed),
            _ => None,
        });
        let is_free_by_name = path.extension().is_some_and(|ending| {
            !ending.eq_ignore_ascii_case("f77") && ending.as_encoded_bytes().last().is_some_and(u8::is_ascii_digit)
        });
        stated.last().unwrap_or_else(|| if is_free_by_name { Form::Free } else { Form::of(source) })
    }

    pub fn macros(&self) -> Macros {
        let shows_all = |options: &Options| {
            !options.flags.iter().any(|flag| flag.starts_with('@') || flag == "-include" || flag == "-imacros")
        };
        let mut macros = Macros { complete: self.options.as_deref().is_some_and(shows_all), ..Macros::default() };
        let mut set = |name: &str, state| _ = macros.named.insert(name.into(), state);
        let marks = [
            ("_CRAYFTN", Family::Cray),
            ("__GFORTRAN__", Family::Gnu),
            ("__NVCOMPILER", Family::Nvidia),
            ("__PGI", Family::Nvidia),
            ("__INTEL_COMPILER", Family::Intel),
        ];
        for (name, owner) in marks {
            set(
                name,
                self.family().map_or(Macro::Unknown, |family| {
                    if family == owner { Macro::Defined(None) } else { Macro::Undefined }
                }),
            );
        }
        if let Some(version) = self
            .compiler
            .as_ref()
            .filter(|compiler| compiler.family == Family::Cray)
            .and_then(|cce| cce.version.as_ref())
        {
            set("_RELEASE_MAJOR", Macro::Defined(Some(version.major() as i64)));
        }
        set("_OPENACC", if self.may_offload(Model::Acc) { Macro::Defined(None) } else { Macro::Undefined });
        // Host OpenMP defines it too, so a missing offload flag does not take it away.
        let is_host_only = self.options.as_deref().is_some_and(has_host_openmp);
        set(
            "_OPENMP",
            if self.may_offload(Model::Omp) || is_host_only { Macro::Defined(None) } else { Macro::Undefined },
        );
        if let Some(options) = &self.options {
            let passed_on =
                options.flags.iter().filter_map(|flag| flag.strip_prefix("-Wp,")).flat_map(|it| it.split(','));
            for definition in options.values("-D").chain(passed_on.filter_map(|flag| flag.strip_prefix("-D"))) {
                let (name, value) = definition.split_once('=').unwrap_or((definition, "1"));
                set(name, Macro::Defined(value.parse().ok()));
            }
            options.values("-U").for_each(|name| set(name, Macro::Undefined));
        }
        macros
    }
}

/// The items of Cray's `-h a,b` and `-ha`.
pub fn cray_items(options: &Options) -> impl Iterator<Item = &str> {
    options.values("-h").flat_map(|list| list.split(','))
}

fn has_host_openmp(options: &Options) -> bool {
    options
        .flags
        .iter()
        .any(|flag| matches!(flag.split('=').next(), Some("-fopenmp" | "-mp" | "-qopenmp" | "-fiopenmp")))
}

fn switch(compiler: &Compiler, options: &Options, model: Model) -> Switch {
    let either = |is_on, flag| if is_on { Switch::On } else { Switch::Wants(flag) };
    let pair = |on, off| match options.switch(on, off) {
        Some(false) => Switch::TurnedOff(off),
        given => either(given.is_some(), on),
    };
    let starts = |start: &str| options.flags.iter().any(|flag| flag.starts_with(start));
    match (compiler.family, model) {
        // More flags come from a file that could not be read, or that configures the driver.
        _ if starts("@") || starts("--config") || starts("-specs") => Switch::Unknown,
        (Family::Cray, _) => {
            let (on, off, alias) =
                if model == Model::Acc { ("-hacc", "-hnoacc", "-fopenacc") } else { ("-homp", "-hnoomp", "-fopenmp") };
            match cray_items(options).filter(|item| *item == &on[2..] || *item == &off[2..]).last() {
                Some(item) if item.starts_with("no") => Switch::TurnedOff(off),
                given => either(given.is_some() || options.has(alias), on),
            }
        }
        (Family::Gnu, _) if options.has("-foffload=disable") => Switch::TurnedOff("-foffload=disable"),
        (Family::Gnu, Model::Acc) => pair("-fopenacc", "-fno-openacc"),
        (Family::Gnu, Model::Omp) => pair("-fopenmp", "-fno-openmp"),
        (Family::Nvidia, Model::Acc) if options.has("-noacc") => Switch::TurnedOff("-noacc"),
        (Family::Nvidia, Model::Acc) => either(starts("-acc") || starts("-ta=") || starts("-stdpar"), "-acc"),
        (Family::Nvidia, Model::Omp) => {
            either(options.values("-mp").chain(options.values("-target")).any(|list| list.contains("gpu")), "-mp=gpu")
        }
        (Family::Llvm, Model::Omp) if !has_host_openmp(options) => Switch::Wants("-fopenmp --offload-arch=GPU"),
        // Cray's wrapper adds the target of the loaded accelerator module.
        (Family::Llvm, Model::Omp) => either(
            compiler.is_cray_wrapper
                || ["--offload-arch", "--offload-targets", "-fopenmp-targets"].into_iter().any(starts),
            "--offload-arch=GPU",
        ),
        (Family::Intel, Model::Omp) => either(starts("-fopenmp-targets"), "-fiopenmp -fopenmp-targets=spir64"),
        (Family::Llvm | Family::Intel, Model::Acc) => either(options.has("-fopenacc"), ""),
    }
}
