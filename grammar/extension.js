// Starts `lemmasql lsp` for VS Code, and starts it again when its settings change.

const vscode = require("vscode");

let client;
let restarts = Promise.resolve();

async function stop() {
  const running = client;
  client = undefined;
  if (running?.isRunning()) await running.stop();
}

async function start() {
  // The workspace's own settings may name the program to run.
  if (!vscode.workspace.isTrusted) return;
  let LanguageClient;
  try {
    ({ LanguageClient } = require("vscode-languageclient/node"));
  } catch {
    vscode.window.showInformationMessage(`For more than highlighting, run npm install in ${__dirname}, and reload.`);
    return;
  }
  const settings = vscode.workspace.getConfiguration("lemmasql");
  const command = settings.get("command");
  const server = { command, args: ["lsp", ...settings.get("arguments")] };
  const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "lemmasql" }));
  client = new LanguageClient("lemmasql", "lemmasql", server, { documentSelector });
  try {
    await client.start();
  } catch {
    vscode.window.showErrorMessage(
      `Cannot start "${command} lsp". Install it from a clone with pip install ".[lsp]", or set lemmasql.command to its path.`,
    );
  }
}

function restart() {
  // A server that fails to stop must keep neither this restart nor a later one from going on.
  restarts = restarts.then(stop).then(start, start);
}

exports.activate = (context) => {
  context.subscriptions.push(
    vscode.workspace.onDidGrantWorkspaceTrust(restart),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("lemmasql") && restart()),
  );
  restart();
};

exports.deactivate = stop;
