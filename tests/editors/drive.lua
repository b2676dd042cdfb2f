-- Runs one of Abhed's code actions in the current buffer, and writes down what came of it.
local job = vim.fn.json_decode(os.getenv("JOB"))
local seen = { questions = {}, messages = {}, progress = {} }
local buffer, client = vim.api.nvim_get_current_buf(), nil

local id = vim.lsp.start_client({
  cmd = job.command,
  root_dir = vim.fn.getcwd(),
  flags = { debounce_text_changes = 0 },
  handlers = {
    ["window/showMessage"] = function(_, params) table.insert(seen.messages, params.message) end,
    ["window/showMessageRequest"] = function(_, params)
      table.insert(seen.questions, params.message)
      if job.typed then vim.api.nvim_buf_set_lines(buffer, 0, 1, false, { job.typed }) end
      return params.actions[1]
    end,
    ["$/progress"] = function(_, params)
      table.insert(seen.progress, params.value.kind)
      if job.cancel and params.value.message == job.cancel then
        client.notify("window/workDoneProgress/cancel", { token = params.token })
      end
    end,
  },
})
vim.lsp.buf_attach_client(buffer, id)
client = vim.lsp.get_client_by_id(id)
vim.wait(60000, function() return client.initialized end)
vim.api.nvim_buf_set_lines(buffer, -1, -1, false, { "unsaved = 'é😀'" })

local range = { start = { line = 2, character = 0 }, ["end"] = { line = 3, character = 0 } }
local offered = client.request_sync("textDocument/codeAction", {
  textDocument = { uri = vim.uri_from_bufnr(buffer) },
  range = range,
  context = { diagnostics = { { range = range, message = "wrong sum" } } },
}, 60000, buffer).result
for _, action in ipairs(offered) do
  if action.command.command == job.action then
    seen.reply = client.request_sync("workspace/executeCommand", action.command, 60000, buffer)
  end
end

seen.buffers = {}
for _, each in ipairs(vim.api.nvim_list_bufs()) do
  local name = vim.fn.fnamemodify(vim.api.nvim_buf_get_name(each), ":.")
  seen.buffers[name] = vim.api.nvim_buf_get_lines(each, 0, -1, false)
end
vim.fn.writefile({ vim.fn.json_encode(seen) }, job.report)
client.stop()
vim.cmd("qa!")
