const element = (id) => document.getElementById(id);
const trials = [...document.querySelectorAll("template[data-trial]")];
const packageName = element("rating").dataset.package;

// A browser may refuse storage to a local file. The answers then last as long as the tab.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch (error) {
    if (!(error instanceof DOMException)) throw error;
  }
}

const answers = withStorage((storage) => JSON.parse(storage.getItem(packageName))) ?? {
  format_version: 1,
  package: packageName,
  rater: crypto.getRandomValues(new Uint32Array(1))[0].toString(36),
  choices: {},
};
let position = Object.keys(answers.choices).length;
let player;

function show() {
  const trial = trials[position];
  player?.pause(true);
  element("stage").replaceChildren(trial?.content.cloneNode(true) ?? "");
  player = trial && new Player(element("stage").firstElementChild);
  element("choices").hidden = !trial;
  element("done").hidden = Boolean(trial);
  element("answered").value = Object.keys(answers.choices).length;
  element("position").textContent = trial ? `Pair ${position + 1} of ${trials.length}` : "Done";
  for (const button of element("choices").children) {
    const chosen = button.dataset.choice === answers.choices[trial?.dataset.trial];
    button.setAttribute("aria-pressed", chosen);
  }
}

function choose(choice) {
  if (position === trials.length) return;
  answers.choices[trials[position++].dataset.trial] = choice;
  withStorage((storage) => storage.setItem(packageName, JSON.stringify(answers)));
  show();
  if (position === trials.length) save();
}

function back() {
  position = Math.max(position - 1, 0);
  show();
}

function save() {
  const link = document.createElement("a");
  const content = JSON.stringify({ ...answers, saved: Date.now() }, null, 2);
  link.href = URL.createObjectURL(new Blob([content], { type: "application/json" }));
  link.download = `answers-${answers.rater}.json`;
  link.click();
}

const keys = {
  ArrowLeft: () => choose("left"),
  ArrowRight: () => choose("right"),
  ArrowDown: () => choose("same"),
  Backspace: back,
  " ": () => player?.pause(!player.paused),
  s: save,
  S: save,
};
addEventListener("keydown", (event) => {
  if (!(event.key in keys) || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (!event.repeat) keys[event.key](); // A key held down must not answer pairs unseen.
});
for (const button of element("choices").children) {
  button.onclick = () => {
    button.blur(); // Otherwise Space, which pauses, would press the button again.
    choose(button.dataset.choice);
  };
}
element("back").onclick = back;
element("save").onclick = save;
show();
