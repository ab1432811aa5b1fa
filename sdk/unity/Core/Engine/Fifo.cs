using System;

namespace Culvert.Engine
{
    /// <summary>A queue whose items can be reached in place, which the platform's cannot.</summary>
    internal sealed class Fifo<T>
    {
        private T[] items = Array.Empty<T>();
        private int head;

        public int Count { get; private set; }

        public ref T this[int index] => ref items[(head + index) & (items.Length - 1)];

        public void Push(in T item)
        {
            if (Count == items.Length)
            {
                var grown = new T[Math.Max(2 * Count, 8)];
                Array.Copy(items, head, grown, 0, Count - head);
                Array.Copy(items, 0, grown, Count - head, head);
                (items, head) = (grown, 0);
            }
            this[Count++] = item;
        }

        public T Pop()
        {
            var item = this[0];
            this[0] = default!;
            head = (head + 1) & (items.Length - 1);
            Count--;
            return item;
        }
    }
}
