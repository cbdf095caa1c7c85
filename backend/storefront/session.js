// Who is logged in.

import { failureOf, get, post } from "./api.js";

/** A localStorage key that is set while logged in. It saves anonymous visitors a request that would get 401. */
const HINT = "levee-logged-in";

class Session extends EventTarget {
  /** @type {import("./api.js").User | undefined} */
  user;

  async resume() {
    if (!localStorage.getItem(HINT)) return;
    try {
      this.set(await get("/user/me"));
    } catch (error) {
      this.notice(failureOf(error));
    }
  }

  /** @param {{phone: string, code?: string, password?: string}} credentials */
  async logIn(credentials) {
    await post("/user/login", credentials);
    this.set(await get("/user/me"));
  }

  async logOut() {
    await post("/user/logout");
    this.set(undefined);
  }

  /**
   * Forgets the user if this failure says that the login has expired.
   * @param {import("./api.js").Failure} failure
   */
  notice(failure) {
    if (failure.code === "unauthorized") this.set(undefined);
    return failure;
  }

  /** @param {import("./api.js").User | undefined} user */
  set(user) {
    this.user = user;
    localStorage.setItem(HINT, user ? "yes" : "");
    this.dispatchEvent(new Event("change"));
  }
}

export const session = new Session();
