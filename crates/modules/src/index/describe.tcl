# Says what each Tcl modulefile or rc file of a job list would do, and does none of it.
# describe.rs has the form of the jobs and of the answers.
fconfigure stdout -buffering full -encoding utf-8
set root {}
set hidden {}

proc say {args} {
    set fields {}
    foreach field $args {lappend fields [string map {\t { } \r { } \n { }} $field]}
    puts [join $fields \t]
}
proc nothing {args} {}
proc constant {value args} {return $value}
# The answer also does as a condition, so that the rest of the file is read.
proc guess {args} {say inexact; return 0}
proc located {path} {expr {$::root ne {} && [file exists $::root$path] ? "$::root$path" : $path}}
proc operands {words} {lsearch -all -inline -not -glob $words -*}
# A version may stand apart from its name, as in `gcc @12:`. What is optional is no requirement.
proc modules {words} {
    if {{--optional} in $words} {return {}}
    string map {{ @} @} [operands $words]
}
proc each {kind args} {foreach name [modules $args] {say $kind $name}}
proc all {kind args} {if {[modules $args] ne {}} {say $kind {*}[modules $args]}}

proc is_set {name} {
    if {![dict exists $::seen $name]} {
        say read $name
        dict set ::seen $name 1
        if {![dict exists $::hidden $name] && ![string match *_FAMILY_* $name] && [info exists ::env($name)]} {
            dict set ::values $name $::env($name)
        }
    }
    dict exists $::values $name
}
proc on_env_read {array name operation} {
    if {[is_set $name]} {job eval [list set ::env($name) [dict get $::values $name]]}
}
proc getenv {args} {
    lassign [operands $args] name otherwise
    expr {[is_set $name] ? [dict get $::values $name] : $otherwise}
}
proc setenv {args} {
    lassign [lrange $args end-1 end] name value
    dict set ::seen $name 1
    dict set ::values $name $value
    say set $name $value
}
proc extend {kind args} {
    foreach value [lassign [operands $args] name] {say $kind $name $value}
}
proc is-loaded {args} {
    foreach name $args {if {[is_set ?$name]} {return 1}}
    return 0
}
proc module {command args} {
    switch -- $command {
        load - add {each loads {*}$args}
        load-any {all loads {*}$args}
        swap - switch {say loads [lindex $args end]}
        use {extend prepend MODULEPATH {*}$args}
    }
}
proc module-info {what args} {
    switch -- $what {
        mode - command {expr {[llength $args] ? [lindex $args 0] eq {load} : {load}}}
        name - specified {return $::name}
        shell - shelltype {expr {[llength $args] ? [lindex $args 0] in {sh bash} : {sh}}}
    }
}
proc module-version {name args} {foreach symbol $args {say version $name $symbol}}
proc file_query {what args} {
    switch -- $what {
        exists - isdirectory - isfile - readable - executable {file $what [located [lindex $args 0]]}
        dirname - tail - join - split - rootname - extension - normalize - readlink {file $what {*}$args}
    }
}
proc evaluate {path} {
    set channel [open [located $path]]
    set code [read $channel]
    close $channel
    if {[regexp {MODULEPATH|module\s+use} $code]} {say gateway}
    job eval $code
}

set words {
    setenv setenv pushenv setenv getenv getenv prepend-path {extend prepend} append-path {extend append}
    family {all family} conflict {each conflict} prereq {all needs} prereq-any {all needs} prereq-all {each loads}
    depends-on-any {all loads} depends-on {each loads} always-load {each loads} is-loaded is-loaded is-avail {constant 1}
    module module module-info module-info module-version module-version module-alias {all alias}
    hide-version {all hide} hide-modulefile {all hide} module-hide {each hide} module-forbid {each hide}
    file file_query source evaluate package guess unknown guess
}
foreach word {puts module-whatis remove-path unsetenv set-alias unset-alias set-function add-property complete} {
    dict set words $word nothing
}

set jobs [open [lindex $argv 0]]
fconfigure $jobs -encoding utf-8
while {[gets $jobs line] >= 0} {
    set values [lassign [split $line \t] kind path name]
    if {$kind eq {root}} {set root $path; continue}
    if {$kind eq {hide}} {dict set hidden $path 1; continue}
    set seen $values
    interp create -safe job
    interp limit job commands -value 1000000
    dict for {word command} $words {interp alias job $word {} {*}$command}
    interp alias job on_env_read {} on_env_read
    job eval [list set ModulesCurrentModulefile $path]
    job eval {array set env {}; trace add variable env read on_env_read}
    if {[catch {evaluate $path}] == 1} {say inexact}
    catch {say version /[job eval {set ModulesVersion}] default}
    interp delete job
    say end
}
