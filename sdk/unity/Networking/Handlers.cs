using System;
using System.Linq;

namespace Culvert.Networking
{
    /// <summary>An event's handlers, kept apart so that one that throws costs the others nothing, and raising allocates nothing.</summary>
    internal sealed class Handlers<T>
        where T : Delegate
    {
        public T[] All { get; private set; } = Array.Empty<T>();

        public void Add(T? handler) => All = handler == null ? All : All.Append(handler).ToArray();

        public void Remove(T? handler)
        {
            int last = Array.LastIndexOf(All, handler);
            All = All.Where((_, i) => i != last).ToArray();
        }
    }
}
