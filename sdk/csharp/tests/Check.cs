using System;
using System.Collections.Generic;
using System.Threading.Tasks;

namespace Culvert.Tests
{
    internal static class Check
    {
        public static void That(bool holds, string otherwise) => _ = holds ? 0 : throw new InvalidOperationException(otherwise);

        public static void Equal<T>(T want, T got) => That(EqualityComparer<T>.Default.Equals(want, got), $"got {got}, want {want}");

        public static TException Throws<TException>(Action action)
            where TException : Exception
        {
            try
            {
                action();
            }
            catch (TException e)
            {
                return e;
            }
            throw new InvalidOperationException($"no {typeof(TException).Name} was thrown");
        }

        /// <summary>The cure is words that the message must have.</summary>
        public static void Fails(string reason, string cure, Action action)
        {
            var error = Throws<CulvertException>(action);
            That(error.Reason == reason && error.Message.Contains(cure, StringComparison.Ordinal), $"got \"{error.Message}\", want {reason} and \"{cure}\"");
        }

        public static void Fails(string reason, string cure, Task task) => Fails(reason, cure, () => task.GetAwaiter().GetResult());
    }
}
