// What this page knows of each candidate's answers: what the server last said, and the page's
// own answers since.
//
// A state is {mine, others, check, waiting}. `mine` is null or {answer, inRun}. The rest are for
// review: other people's answers, their check number, and whether it waits for this reviewer.

export class Answers {
  #states = new Map();
  #given = new Set();

  of(member) {
    return this.#states.get(member.id) ?? member.state;
  }

  /** Take the server's states. Unless the reply is `complete`, this page's own answers are newer. */
  learn(members, complete) {
    for (const { id, state } of members) {
      if (complete || !this.#given.has(id)) this.#states.set(id, state);
    }
  }

  set(member, state) {
    this.#states.set(member.id, state);
    this.#given.add(member.id);
  }
}
