// Starts `lemmasql lsp` for VS Code, and starts it again when its settings change.

const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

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
  const settings = vscode.workspace.getConfiguration("lemmasql");
  const command = settings.get("command");
  const server = { command, args: ["lsp", ...settings.get("arguments")] };
  const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "lemmasql" }));
  client = new LanguageClient("lemmasql", "lemmasql", server, { documentSelector });
  try {
    await client.start();
  } catch {
    vscode.window.showErrorMessage(
      `Cannot start "${command} lsp". Install it with pip install 'lemmasql[lsp]', or set lemmasql.command to its path.`,
    );
  }
}

function restart() {
  restarts = restarts.then(stop).finally(start);
}

exports.activate = (context) => {
  context.subscriptions.push(
    vscode.workspace.onDidGrantWorkspaceTrust(restart),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("lemmasql") && restart()),
  );
  restart();
};

exports.deactivate = stop;
