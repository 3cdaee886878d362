-- The loader runs this after it has read loader.conf. It boots the slot that gptboot chose, or else reboots, so that
-- gptboot goes back to the confirmed slot. It never reaches the loader's prompt.

-- By partition index.
local SLOTS = { ["3"] = "a", ["4"] = "b" }

local function boot()
    local device = loader.getenv("currdev") or ""
    local slot = SLOTS[device:match("^disk%d+p(%d+):$")]
    if slot == nil then
        error(device .. " is not a slot", 0)
    end
    loader.setenv("margay.slot", slot)
    -- The kernel makes a line of its mount script from each word, and ends the script with a prompt. A directive
    -- without its argument stops the script before that, and the kernel then panics. Options would be taken as the
    -- argument.
    loader.setenv("vfs.root.mountfrom", "ufs:/dev/gpt/margay-" .. slot .. " .onfail")
    loader.unsetenv("vfs.root.mountfrom.options")
    -- It loads the kernel, and comes back only if that does not start.
    require("core").boot()
    error("the kernel of slot " .. slot .. " did not start", 0)
end

local _, reason = pcall(boot)
print("Margay: " .. tostring(reason) .. "; rebooting")
loader.perform("reboot")
