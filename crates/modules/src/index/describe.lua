-- Says what each Lua modulefile or rc file of a job list would do, and does none of it.
-- describe.rs has the form of the jobs and of the answers.
local root, hidden = "", {}
local job, env

local function say(...)
  io.write((table.concat({ ... }, "\1"):gsub("[\t\r\n]", " "):gsub("\1", "\t")), "\n")
end
local function nothing() end
local function constant(value) return function() return value end end
local function guess(value) return function() say("inexact") return value end end

local function open(path)
  return root ~= "" and io.open(root .. path) or io.open(path)
end
local function exists(path)
  local file = path and open(path)
  return file and file:close() or false
end
local function getenv(name)
  if env[name] == nil then
    say("read", name)
    env[name] = not hidden[name] and not name:find("_FAMILY_") and os.getenv(name) or false
  end
  return env[name] or nil
end
local function set(name, value)
  if type(name) == "table" then name, value = name[1], name[2] end
  env[name] = tostring(value)
  say("set", name, env[name])
end
local function extend(kind)
  return function(name, value)
    if type(name) == "table" then name, value = name[1], name[2] end
    say(kind, name, tostring(value))
  end
end
local function list(...) return type((...)) == "table" and (...) or { ... } end
local function each(kind)
  return function(...) for _, name in ipairs(list(...)) do say(kind, name) end end
end
local function hide(what) each("hide")(what.name or what.nameA or {}) end
local function between(name, low, high) return name .. "@" .. (low or "") .. ":" .. (high or "") end
local function all(kind) return function(...) say(kind, ...) end end
local function join(...)
  local parts = {}
  for i = 1, select("#", ...) do
    local part = select(i, ...)
    if part and part ~= "" then parts[#parts + 1] = part end
  end
  return (table.concat(parts, "/"):gsub("/+", "/"):gsub("(.)/$", "%1"))
end
local function short() return job.name:match("(.*)/") or job.name end
local function same(value) return value end

function string.split(text, pattern) return (text .. pattern:gsub("%%", "")):gmatch("(.-)" .. pattern) end
function string.trim(text) return text:match("^%s*(.-)%s*$") end
function string.escape(text) return (text:gsub("%p", "%%%0")) end

local words = {
  setenv = set, pushenv = set, prepend_path = extend("prepend"), append_path = extend("append"),
  family = all("family"), conflict = each("conflict"), prereq = each("needs"), prereq_any = all("needs"),
  load = each("loads"), always_load = each("loads"), depends_on = each("loads"),
  load_any = all("loads"), depends_on_any = all("loads"), latest = same,
  between = between, atleast = between, atmost = function(name, high) return between(name, "", high) end,
  isloaded = function(name) return getenv("?" .. name) ~= nil end,
  isPending = constant(false), isAvail = constant(true), userInGroup = constant(true), userInGroups = constant(true),
  mode = constant("load"), myShellName = constant("bash"), myShellType = constant("sh"), LmodVersion = constant("8.7"),
  myFileName = function() return job.file end, myModuleName = short,
  myModuleFullName = function() return job.name end, myModuleUsrName = function() return job.name end,
  myModuleVersion = function() return job.name:sub(#short() + 2) end,
  pathJoin = join, path_regularize = join, abspath = same, realpath = same, convertToCanonical = same,
  dirname = function(path) return path:match(".*/") or "./" end,
  barefilename = function(path) return path:match("[^/]*$") end,
  splitFileName = function(path) return path:match("^(.-)([^/]*)$") end,
  isFile = exists, isDir = function(path) return path and exists(path .. "/.") end,
  capture = guess(""), subprocess = guess(""),
  hierarchyA = function(name, levels)
    local rest, found = job.file:sub(1, -#job.name - 6), {}
    for level = 1, levels do rest, found[level] = rest:match("^(.*)/(" .. name:gsub("[^/]+", "[^/]+") .. ")$") end
    return found
  end,
  module_version = function(name, ...) for _, symbol in ipairs({ ... }) do say("version", name, symbol) end end,
  module_alias = all("alias"), hide_version = all("hide"), hide_modulefile = all("hide"), hide = hide, forbid = hide,
  os = { getenv = getenv, date = os.date, time = os.time, clock = os.clock, execute = guess(true) },
  io = { open = function(path, how) return not (how or "r"):find("[wa+]") and open(path) or nil end,
         close = io.close, write = nothing, stderr = { write = nothing }, stdout = { write = nothing } },
  unpack = unpack or table.unpack,
}
for name in ("assert error ipairs math next pairs pcall select string table tonumber tostring type"):gmatch("%S+") do
  words[name] = _G[name]
end
for name in ([[help whatis print execute extensions add_property remove_property remove_path unsetenv unload try_load
  set_alias unset_alias set_shell_function unset_shell_function complete requireFullName inherit source_sh
  LmodMessage LmodMsgRaw LmodWarning LmodError LmodBreak always_unload try_add uncomplete export_shell_function
  haveDynamicMPATH]]):gmatch("%S+") do
  words[name] = nothing
end
-- Any other name is taken for a function of the site's own.
setmetatable(words, { __index = function() return guess(nil) end })

local scope
function words.loadfile(path)
  local file = open(path)
  if not file then return nil, "cannot open " .. path end
  local code = file:read("*a")
  file:close()
  if code:find("MODULEPATH", 1, true) then say("gateway") end
  if not setfenv then return load(code, path, "t", scope) end
  local chunk, why = loadstring(code, path)
  return chunk and setfenv(chunk, scope), why
end
function words.dofile(path) return assert(words.loadfile(path))() end

for line in io.lines(arg[1]) do
  local fields = {}
  for field in line:split("\t") do fields[#fields + 1] = field end
  if fields[1] == "root" then
    root = fields[2]
  elseif fields[1] == "hide" then
    hidden[fields[2]] = true
  else
    job, env, scope = { file = fields[2], name = fields[3] }, {}, setmetatable({}, { __index = words })
    for i = 4, #fields, 2 do env[fields[i]] = fields[i + 1] end
    debug.sethook(function() error("endless") end, "", 1e7)
    if not pcall(words.dofile, job.file) then say("inexact") end
    debug.sethook()
    say("end")
  end
end
