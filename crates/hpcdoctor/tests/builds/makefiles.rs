//! Makefiles, held against what GNU Make and Automake do with them.

use hpcdoctor_lab::Lab;

use crate::{NOTHING, check, fired};

const NOT_ON_NODE: &str = "gpu/build-target-not-on-node";
const RULES: &str = "app: a.o\n\t$(CXX) $^ -o $@\n%.o: %.cpp\n\t$(CXX) $(FLAGS) -c $< -o $@\n";

fn lab_with(makefile: &str) -> Lab {
    let lab = Lab::new();
    lab.write("Makefile", makefile.replace("WRONG", "--offload-arch=gfx908"));
    lab.must("mkdir src; touch a.cpp src/b.cpp");
    lab
}

#[test]
fn a_flag_counts_just_when_make_would_pass_it() {
    let settings = [
        "C = /bin/amdclang++\nifneq ($(findstring clang,$(notdir $(C))),)\nFLAGS = WRONG\nendif",
        "ifneq ($(findstring gcc,$(CXX)),)\nFLAGS = WRONG\nelse ifeq '$(CXX)' \"g++\"\nFLAGS =\nelse\nFLAGS = WRONG\nendif",
        "FLAGS = $(filter-out --offload%,WRONG -g)",
        "FLAGS = $(if $(filter a.%,$(wildcard *.cpp)),WRONG,-g)",
        "FLAGS = $(or $(NONE),$(firstword WRONG -g))",
        "FLAGS =\nFLAGS ?= WRONG",
        "N = A\nFLAGS_$(N) := WRONG\noverride FLAGS += $(FLAGS_A) -I$(shell pwd)/include",
        "E =\nV = $(E)\nifdef V\nFLAGS = WRONG\nendif",
    ];
    let rules = [
        "hip: a.cpp\n\thipcc -c a.cpp\nold: a.cpp\n\thipcc WRONG -c a.cpp\n",
        ".DEFAULT_GOAL = old\nhip: a.cpp\n\thipcc -c a.cpp\nold: a.cpp\n\thipcc WRONG -c a.cpp\n",
        "all: a.o\na.o: %.o: %.cpp\n\tcd .;hipcc WRONG -c $< -o $@\n",
        "all: app.exe\n./app.exe: ./a.cpp\n\thipcc WRONG $< -o $@\n",
        "a.o: a.cpp\n\thipcc WRONG -c a.cpp\na.o: a.cpp\n\thipcc -c a.cpp\n",
        "a.o: a.cpp\n\thipcc -c a.cpp -I$$(pwd)/include WRONG\n",
        "VPATH = src\nall: b.o\n%.o: %.cpp\n\thipcc WRONG -c $< -o $@\n",
    ];
    for makefile in settings.iter().map(|it| format!("{it}\n{RULES}")).chain(rules.map(String::from)) {
        let lab = lab_with(&makefile);
        let is_passed = lab.must("make -n").contains("gfx908");
        let ran = check(&lab, "Makefile --gpu gfx90a");
        assert_eq!(fired(&ran), Vec::from_iter(is_passed.then_some(NOT_ON_NODE)), "{makefile}");
        assert!(ran.stdout.contains("1 compile command"), "{makefile}\n{ran:#?}");
    }
}

#[test]
fn what_only_make_can_know_raises_nothing() {
    for unknown in [
        "FLAGS = WRONG $(shell cat more)",
        "FLAGS = WRONG \"$(shell cat more)\"",
        "FLAGS = WRONG `cat more`",
        "include $(KOKKOS_PATH)/Makefile.kokkos\nFLAGS = WRONG $(KOKKOS_CXXFLAGS)",
        "FLAGS = WRONG\nifeq ($(shell hostname),a)\nFLAGS += --offload-arch=gfx90a\nendif",
        "FLAGS = WRONG\nifndef GPU\n$(error set GPU)\nendif",
    ] {
        let ran = check(&lab_with(&format!("{unknown}\n{RULES}")), "Makefile --gpu gfx90a");
        assert_eq!(fired(&ran), NOTHING, "{unknown}");
        assert!(ran.stdout.contains("only make can"), "{unknown}");
    }
}

#[test]
fn automake_is_followed_out_of_its_source_tree() {
    let lab = Lab::new();
    lab.write("src/configure.ac", "AC_INIT([p], [1])\nAM_INIT_AUTOMAKE([foreign subdir-objects])\nAC_PROG_CC\nAC_PROG_FC\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n");
    lab.write(
        "src/Makefile.am",
        "bin_PROGRAMS = a b c\na_SOURCES = a.f90\nb_SOURCES = b.f90\nb_FCFLAGS = -O1\nc_SOURCES = lib/c.c\n",
    );
    lab.write("src/a.f90", "!$acc kernels\n!$acc end kernels\nend\n");
    lab.write("src/lib/c.c", "int main(void) { return 0; }\n");
    lab.must("cp src/{a,b}.f90; autoreconf -i src; mkdir b; cd b; ../src/configure");
    let ran = check(&lab, "b --gpu gfx90a");
    assert!(ran.stdout.contains("3 compile commands and 3 link lines"), "{ran:#?}");
    let finding = ran.finding("build/offload-switched-off");
    assert!(finding["title"].as_str().unwrap().contains("2 sources"), "{finding:#}");
    lab.must(&format!("{}; make -C b a; nm b/a | grep GOACC", finding["fixes"][0]["command"].as_str().unwrap()));
}
