//! A process with what its files were built with, and the facts that this adds to a survey.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hpcdoctor_elf::{Elf, Loaded, Memo, Process, Slot};
use hpcdoctor_fs::{Metadata, for_each_file};
use hpcdoctor_inspect::{Compiler, Depth, Format, Inspection, MpiName, Provenance, inspect};
use hpcdoctor_model::{Evidence, Fact};
use hpcdoctor_stack::{Install, Route, cuda_of, rocm_of, version_in_path};

use super::survey::Survey;
use crate::{Scene, mpi_family};

pub(super) const GTL: &str = "libmpi_gtl_";
const CCE_OPENMP: &str = "libcraymp.";
const AMD_RUNTIMES: [&str; 2] = ["libamdhip64", "libhsa-runtime64"];
/// How the names of the stack's libraries go on after `lib`.
const STACK_LIBRARIES: [&str; 22] = [
    "amd", "cray", "cublas", "cud", "cufft", "cusolver", "cusparse", "fabric", "gasnet", "gomp", "hip", "hsa", "iomp",
    "mpi", "nccl", "nv", "omp", "pmi", "rccl", "realm", "roc", "sci_",
];
/// SuiteSparse's, a database's, storage's and arithmetic's, which only start like them.
const LOOKALIKES: [&str; 5] = ["amd.", "rocksdb", "nvme", "nvpair", "mpir"];
const DISTRIBUTION_FOLDERS: [&str; 5] = ["/lib", "/usr/lib", "/usr/bin/", "/usr/sbin/", "/bin/"];

pub(super) struct Program<'a> {
    scene: &'a Scene,
    pub process: &'a Process,
    /// The file under study first. Libraries that cannot matter are left out.
    inspected: Vec<(&'a Loaded, Arc<Inspection>)>,
    has_stack_library: bool,
}

impl<'a> Program<'a> {
    pub fn of(scene: &'a Scene, process: &'a Process) -> Self {
        let touches_stack =
            |loaded: &Loaded| is_of_stack(loaded.soname()) || loaded.elf.needed.iter().any(|name| is_of_stack(name));
        let is_packaged = |loaded: &Loaded| {
            DISTRIBUTION_FOLDERS
                .iter()
                .any(|top| loaded.path.as_os_str().as_encoded_bytes().starts_with(top.as_bytes()))
        };
        let has_stack_library = process.objects.iter().any(touches_stack);
        let subject = process.program();
        let depth = if has_stack_library || !is_packaged(subject) { Depth::Full } else { Depth::Quick };
        let mut inspected = Vec::new();
        if let Some(own) = inspection(scene, &subject.path, &subject.elf, depth) {
            let may_matter = |it: &&Loaded| !is_packaged(it) || (has_stack_library && touches_stack(it));
            let libraries = Vec::from_iter(process.libraries().filter(may_matter));
            let found =
                for_each_file(&libraries, |it| Some((*it, inspection(scene, &it.path, &it.elf, Depth::Quick)?)));
            inspected.push((subject, own));
            inspected.extend(found.into_iter().flatten());
        }
        Self { scene, process, inspected, has_stack_library }
    }

    pub fn inspections(&self) -> Vec<(&Path, &Inspection)> {
        self.inspected.iter().map(|(loaded, found)| (loaded.path.as_path(), &**found)).collect()
    }

    pub fn uses_the_stack(&self) -> bool {
        self.has_stack_library
            || self.inspected().any(|(_, it)| it.provenance.gasnet.is_some() || !it.gpu.bundles.is_empty())
    }

    pub fn name(&self) -> &str {
        self.process.program().file_name()
    }

    /// Of the files that the program will really meet: elsewhere, that is only its own.
    pub fn inspected(&self) -> impl Iterator<Item = (&'a Loaded, &Inspection)> {
        let most = if self.scene.elsewhere.is_some() { 1 } else { usize::MAX };
        self.inspected.iter().take(most).map(|(loaded, found)| (*loaded, &**found))
    }

    pub fn provenance(&self) -> Option<&Provenance> {
        self.inspected.first().map(|(_, found)| &found.provenance)
    }

    /// The libraries, unless they are not those that the program will meet.
    pub fn libraries(&self) -> impl Iterator<Item = &'a Loaded> + use<'a> {
        let is_here = self.scene.elsewhere.is_none();
        self.process.libraries().filter(move |_| is_here)
    }

    pub fn library(&self, start: &str) -> Option<&'a Loaded> {
        self.libraries().find(|loaded| loaded.soname().starts_with(start))
    }

    /// The name of a library that is asked for, whether or not it was found.
    pub fn need(&self, is_it: impl Fn(&str) -> bool) -> Option<&'a str> {
        let own = self.process.program().elf.needed.iter().map(String::as_str);
        let of_libraries =
            self.libraries().flat_map(|it| it.elf.needed.iter().map(String::as_str).chain([it.soname()]));
        own.chain(of_libraries).find(|name| is_it(name))
    }

    /// What `dlopen(name)` by `caller` would open.
    pub fn would_open(&self, caller: &Loaded, name: &str) -> Option<PathBuf> {
        let caller = self.process.objects.iter().position(|loaded| std::ptr::eq(loaded, caller))?;
        let after = self.scene.loader.open_in(self.process.clone(), caller, name);
        Some(after.objects[after.answering_to(name)?].path.clone())
    }

    /// Whether it has GPU code or calls a GPU runtime. Cray's wrappers link the runtime into everything.
    pub fn uses_gpu(&self) -> bool {
        let calls_runtime = |loaded: &Loaded| {
            let is_call = |name: &[u8]| {
                ["hipMalloc", "cudaMalloc", "cuMemAlloc"].iter().any(|it| name.starts_with(it.as_bytes()))
            };
            !is_of_stack(loaded.soname()) && loaded.elf.imports().any(|symbol| is_call(symbol.name))
        };
        self.inspected().any(|(loaded, found)| !found.gpu.bundles.is_empty() || calls_runtime(loaded))
    }

    pub fn real_path(&self, loaded: &Loaded) -> PathBuf {
        self.scene.fs.canonicalize(&loaded.path).unwrap_or_else(|_| loaded.path.clone())
    }

    pub fn mpi(&self) -> Option<&'a Loaded> {
        self.libraries().find(|loaded| mpi_family(loaded).is_some())
    }

    /// Cray MPICH goes by names of its own, and by MPICH's in its `lib-abi-mpich` folder.
    pub fn uses_cray_mpich(&self) -> bool {
        let is_crays = |loaded| self.real_path(loaded).to_string_lossy().contains("/lib-abi-mpich/");
        self.need(|name| cray_compiler_of(name).is_some()).is_some() || self.mpi().is_some_and(is_crays)
    }

    /// The ROCm runtime of the program's own code, which need not be the one that the GTL brings.
    pub fn amd_runtime(&self) -> Option<&'a Loaded> {
        let users = std::iter::once(self.process.program()).chain(self.libraries());
        let mut needs = users.filter(|user| !user.soname().starts_with(GTL)).flat_map(|user| &user.needs);
        match needs.find(|need| need.name.starts_with(AMD_RUNTIMES[0])).map(|need| need.met_by) {
            Some(Slot::Loaded(index)) => self.scene.elsewhere.is_none().then(|| &self.process.objects[index]),
            Some(Slot::Unmet(_)) => None,
            None => AMD_RUNTIMES.iter().find_map(|name| self.library(name)),
        }
    }

    /// "loads PATH, through LD_LIBRARY_PATH"
    pub fn loads(&self, loaded: &Loaded) -> Evidence {
        let (real, via) = (self.real_path(loaded), self.process.describe(loaded.via));
        Evidence::about(&real, format!("{} loads {}, through {via}", self.name(), real.display()))
    }
}

pub(super) fn cray_compiler_of(soname: &str) -> Option<&'static str> {
    MpiName::of(soname)?.cray_compiler()
}

fn is_of_stack(soname: &str) -> bool {
    let is_among =
        |starts: &[&str]| soname.strip_prefix("lib").is_some_and(|rest| starts.iter().any(|it| rest.starts_with(it)));
    is_among(&STACK_LIBRARIES) && !is_among(&LOOKALIKES)
}

/// Each file is inspected once, however many programs load it and however many fixes are tried.
#[derive(Default)]
pub struct Inspections {
    quick: Memo<Metadata, Option<Arc<Inspection>>>,
    full: Memo<Metadata, Option<Arc<Inspection>>>,
    pub(super) names_libcxi: Memo<Metadata, bool>,
}

pub(super) fn inspection(scene: &Scene, path: &Path, elf: &Elf, depth: Depth) -> Option<Arc<Inspection>> {
    let known = if depth == Depth::Quick { &scene.inspections.quick } else { &scene.inspections.full };
    known.get(&elf.metadata, || scene.fs.open(path).and_then(|file| inspect(&file, depth)).ok().map(Arc::new))
}

impl Survey<'_> {
    /// What the program was built with and what it loads take the place of what the modules say.
    pub(super) fn add_program(&mut self, program: &Program) {
        let name = program.name();
        self.facts.set("program", name);
        // A program with CCE's runtime and no stamp was built by the CCE that it runs with, for all we can tell.
        if program.need(|name| name.starts_with(CCE_OPENMP)).is_none() {
            self.facts.insert("cce", Fact::Absent);
        } else if let Some(runtime) = program.library(CCE_OPENMP)
            && let Some((_, version)) = version_in_path(&program.real_path(runtime), "cce")
        {
            self.know("cce", version, program.loads(runtime).text);
        }
        for fact in ["accel_target", "gasnet", "gasnet_conduit", "gasnet_provider", "gtl_rocm", "gtl_cuda"] {
            self.facts.insert(fact, Fact::Absent);
        }
        let own = program.inspected().next().map(|(_, found)| found);
        let cce = own.and_then(|own| own.provenance.built_with.iter().find(|it| it.compiler == Compiler::CCE));
        if let Some(Compiler { version: Some(version), evidence, .. }) = cce {
            self.know("cce", version, format!("{name} was built with CCE {version}: {evidence}"));
        }
        let bundles = own.iter().flat_map(|own| &own.gpu.bundles);
        let amd_code = bundles
            .filter_map(|it| Some((it.format, it.images.first()?.target.to_string())))
            .filter(|(_, target)| target.starts_with("gfx"));
        match amd_code.min_by_key(|(format, _)| *format == Format::Hip) {
            Some((Format::Hip, _)) => self.facts.insert("accel_target", Fact::Unknown("HIP code needs none".into())),
            Some((_, target)) => self.know("accel_target", &target, format!("{name} has offload code for {target}")),
            None => {}
        }
        self.add_gasnet(program);
        self.add_libraries(program);
    }

    fn add_gasnet(&mut self, program: &Program) {
        let found = program.inspected().find_map(|(loaded, found)| Some((loaded, found.provenance.gasnet.as_ref()?)));
        let Some((holder, gasnet)) = found else { return };
        let holder = holder.file_name();
        for (fact, what, value) in [
            ("gasnet", "GASNet", &gasnet.version),
            ("gasnet_conduit", "the GASNet conduit", &gasnet.conduit),
            ("gasnet_provider", "a GASNet for the providers", &gasnet.providers),
        ] {
            value.iter().for_each(|value| self.know(fact, value, format!("{holder} holds {what} {value}")));
        }
    }

    fn add_libraries(&mut self, program: &Program) {
        let fs = &self.scene.fs;
        if let Some(gtl) = program.library(GTL) {
            self.add_gtl(&program.real_path(gtl), &gtl.elf);
        }
        let by_path = |product, folder| {
            move |loaded: &Loaded| {
                let version = version_in_path(&program.real_path(loaded), folder).map(|(_, version)| version);
                Install { product, version, root: None, route: Route::System }
            }
        };
        let needs = |starts: &[&str]| program.need(|name| starts.iter().any(|it| name.starts_with(it))).is_some();
        let (own, is_cray) = (program.provenance(), program.uses_cray_mpich());
        let rocm = program.amd_runtime().map(|it| (it, rocm_of(fs, &it.path)));
        let cuda = program.library("libcudart").map(|it| (it, cuda_of(fs, &it.path)));
        let mpich = program.mpi().filter(|_| is_cray).map(|it| (it, by_path("Cray MPICH", "mpich")(it)));
        let libfabric = program.library("libfabric.").map(|it| (it, by_path("libfabric", "libfabric")(it)));
        for (fact, is_needed, loaded, built_with) in [
            ("rocm", needs(&AMD_RUNTIMES), rocm, own.and_then(|own| own.rocm.as_ref())),
            ("cuda", needs(&["libcudart"]), cuda, own.and_then(|own| own.cuda.as_ref())),
            ("cray_mpich", is_cray, mpich, None),
            ("libfabric", is_cray || needs(&["libfabric."]), libfabric, None),
        ] {
            match (loaded, built_with.and_then(|it| Some((it.name, it.version.as_ref()?)))) {
                (Some((loaded, Install { version: Some(version), .. })), _) => {
                    self.facts.set(fact, version);
                    self.facts.cite(fact, program.loads(loaded));
                }
                (_, Some((product, version))) => {
                    self.know(fact, version, format!("{} was built with {product} {version}", program.name()));
                }
                (Some((loaded, _)), _) => {
                    let why = format!("the path {} does not show its version", loaded.path.display());
                    self.facts.insert(fact, Fact::Unknown(why));
                }
                // The modules tell best what is needed and not in sight.
                (None, None) if is_needed => {}
                (None, None) => self.facts.insert(fact, Fact::Absent),
            }
        }
    }
}
