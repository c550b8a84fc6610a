// Prints the package's answers to cases that Python wrote: node answer.js < cases.json
import { json } from "node:stream/consumers";
import { load } from "textclf";

const answers = [];
for (const { folder, rows, options } of await json(process.stdin)) {
  try {
    const model = await load(folder);
    answers.push(await model.classify(rows, options));
    await model.close();
  } catch (error) {
    answers.push({ [error.name]: error.message });
  }
}
console.log(JSON.stringify(answers));
